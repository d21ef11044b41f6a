// Which CPUs and memory are near a GPU. Asks /sys, since loading hwloc would slow every creation.
#pragma once

#include <string>
#include <vector>

#include "platform/gpu.hpp"
#include "topology/system_files.hpp"

namespace rf {

/// Those of `allowed` that are near the device. Empty if there is none, or the kernel doesn't say.
std::vector<int> cpus_near(const SystemFiles& system, const std::string& pci_address,
                           const std::vector<int>& allowed);

/// The CPUs that the calling thread may run on.
std::vector<int> allowed_cpus();

/// The socket of a CPU, or -1.
int package_of_cpu(const SystemFiles& system, int cpu);

/// Whether that link between two GPUs is known to run over PCIe from one socket to another. Many
/// CPUs forward such peer writes slowly or out of order, though the runtime offers them.
bool crosses_sockets(const SystemFiles& system, const gpu::PeerLink& link, const std::string& from,
                     const std::string& to);

}  // namespace rf
