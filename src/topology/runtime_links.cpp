#include "topology/runtime_links.hpp"

#include <algorithm>
#include <charconv>

namespace rf {
namespace {

/// No board joins more GPUs than this pairwise by NVLink without switches.
constexpr size_t kLargestNvlinkMesh = 4;

/// GB/s one way over all NVLinks of the data-centre GPU of that generation; 0 for other vendors.
double nominal_nvlink_gbps(const std::string& arch) {
  if (!arch.starts_with("sm_")) return 0;
  int version = 0;
  std::from_chars(arch.data() + 3, arch.data() + arch.size(), version);
  switch (version) {
    case 60:
      return 80;
    case 70:
      return 150;
    case 80:
      return 300;
    case 90:
      return 450;
    default:
      return version / 10 == 10 ? 900 : 50;
  }
}

size_t fabric_peers(const std::vector<RuntimeGpu>& gpus, size_t of) {
  size_t count = 0;
  for (size_t peer = 0; peer < gpus.size(); ++peer) {
    if (peer != of && gpus[of].peers[peer].kind == gpu::LinkKind::Fabric) ++count;
  }
  return count;
}

/// CUDA says only that two GPUs have NVLink, so switches are told from the number of peers.
void add_gpus(Machine& machine, const std::vector<RuntimeGpu>& gpus) {
  bool switched = gpus.size() > kLargestNvlinkMesh;
  for (size_t i = 0; i < gpus.size(); ++i) switched &= fabric_peers(gpus, i) == gpus.size() - 1;
  for (const RuntimeGpu& seen : gpus) {
    Device& device = machine.gpu(seen.pci_address);
    device.name = seen.name;
    if (switched && device.switch_gbps == 0) device.switch_gbps = nominal_nvlink_gbps(seen.arch);
  }
}

}  // namespace

void add_runtime_links(Machine& machine, const std::vector<RuntimeGpu>& gpus) {
  add_gpus(machine, gpus);
  for (size_t a = 0; a < gpus.size(); ++a) {
    const bool on_switch = machine.gpu(gpus[a].pci_address).switch_gbps > 0;
    for (size_t b = a + 1; b < gpus.size(); ++b) {
      const gpu::PeerLink there = gpus[a].peers[b];
      const gpu::PeerLink back = gpus[b].peers[a];
      Pairing pairing = machine.pairing(gpus[a].pci_address, gpus[b].pci_address);
      pairing.peer_access = there.kind != gpu::LinkKind::None && back.kind != gpu::LinkKind::None;
      if (there.kind == gpu::LinkKind::Fabric && pairing.fabric_hops == 0 && !on_switch) {
        pairing.fabric_hops = std::max(there.hops, 1);
        pairing.fabric_gbps =
            nominal_nvlink_gbps(gpus[a].arch) / static_cast<double>(fabric_peers(gpus, a));
      }
      machine.set_pairing(gpus[a].pci_address, gpus[b].pci_address, pairing);
    }
  }
}

void add_runtime_links(Machine& machine) {
  const int count = gpu::device_count();
  std::vector<RuntimeGpu> gpus;
  for (int device = 0; device < count; ++device) {
    const gpu::DeviceInfo& info = gpu::device_info(device);
    RuntimeGpu& seen = gpus.emplace_back(RuntimeGpu{info.pci_address, info.name, info.arch, {}});
    for (int peer = 0; peer < count; ++peer) {
      seen.peers.push_back(peer == device ? gpu::PeerLink{} : gpu::peer_link(device, peer));
    }
  }
  add_runtime_links(machine, gpus);
}

}  // namespace rf
