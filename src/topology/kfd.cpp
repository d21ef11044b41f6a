// xGMI links from the topology that AMD's kernel driver publishes in /sys.
#include <algorithm>

#include "base/text.hpp"
#include "topology/machine.hpp"

namespace rf {
namespace {

constexpr std::string_view kNodes = "/sys/class/kfd/kfd/topology/nodes";
constexpr int64_t kXgmiType = 11;
constexpr int64_t kWeightOfHop = 15;

constexpr int64_t kFirstWithPartitions = 90400;  // gfx940

struct KfdGpu {
  std::string address;
  std::string whole;  ///< empty unless its model has partitions
};

/// The nodes that are GPUs, by their names.
std::map<std::string, KfdGpu> gpu_nodes(const SystemFiles& system) {
  std::map<std::string, KfdGpu> gpus;
  for (const std::string& node : system.list(kNodes)) {
    const std::string lines = system.read(text("{}/{}/properties", kNodes, node));
    const int64_t location = property(lines, "location_id").value_or(0);
    // An APU's node has SIMDs too, so it is the location that tells a CPU's node.
    if (property(lines, "simd_count").value_or(0) == 0 || location == 0) continue;
    const std::string slot = text("{:04x}:{:02x}:{:02x}.", property(lines, "domain").value_or(0),
                                  (location >> 8) & 0xff, (location >> 3) & 0x1f);
    // A partition's number stands in the place of the PCI function, as it does for HIP.
    const int64_t target = property(lines, "gfx_target_version").value_or(0);
    const bool divisible = target >= kFirstWithPartitions && target < 100000;
    gpus[node] = {text("{}{:x}", slot, location & 7), divisible ? slot + "0" : ""};
  }
  return gpus;
}

/// The bus knows only the first partition, so the others take its place there.
void add_partition(Machine& machine, const KfdGpu& gpu) {
  if (gpu.whole.empty() || gpu.whole == gpu.address) return;
  Device part;
  if (machine.find_gpu(gpu.whole) >= 0) {
    machine.gpu(gpu.whole).whole = gpu.whole;
    part = machine.gpu(gpu.whole);
  }
  part.pci_address = gpu.address;
  part.whole = gpu.whole;
  machine.gpu(gpu.address) = std::move(part);
}

}  // namespace

void add_kfd_links(Machine& machine, const SystemFiles& system) {
  const std::map<std::string, KfdGpu> gpus = gpu_nodes(system);
  for (const auto& [node, gpu] : gpus) machine.gpu(gpu.address);
  for (const auto& [node, gpu] : gpus) {
    add_partition(machine, gpu);
    const std::string links = text("{}/{}/io_links", kNodes, node);
    for (const std::string& link : system.list(links)) {
      const std::string lines = system.read(text("{}/{}/properties", links, link));
      const auto peer = gpus.find(std::to_string(property(lines, "node_to").value_or(-1)));
      if (property(lines, "type") != kXgmiType || peer == gpus.end()) continue;
      Pairing pairing = machine.pairing(gpu.address, peer->second.address);
      const int64_t hops = property(lines, "weight").value_or(0) / kWeightOfHop;
      pairing.fabric_hops = static_cast<int>(std::clamp<int64_t>(hops, 1, 8));
      // Unlike hwloc's matrix, which gives all pairs one figure, this is the link's own.
      const int64_t megabytes = property(lines, "max_bandwidth").value_or(0);
      if (megabytes > 0) pairing.fabric_gbps = static_cast<double>(megabytes) / 1000;
      machine.set_pairing(gpu.address, peer->second.address, pairing);
    }
  }
}

}  // namespace rf
