// What the GPU runtime says of its devices, as plain data, so that merging it can be tested.
#pragma once

#include <string>
#include <vector>

#include "platform/gpu.hpp"
#include "topology/machine.hpp"

namespace rf {

struct RuntimeGpu {
  std::string pci_address;
  std::string name;
  std::string arch;
  std::vector<gpu::PeerLink> peers;  ///< to each of the runtime's GPUs
};

void add_runtime_links(Machine& machine, const std::vector<RuntimeGpu>& gpus);

}  // namespace rf
