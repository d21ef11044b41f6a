// xGMI links from the topology that AMD's kernel driver publishes in /sys.
#include <algorithm>

#include "base/text.hpp"
#include "topology/machine.hpp"

namespace rf {
namespace {

constexpr std::string_view kNodes = "/sys/class/kfd/kfd/topology/nodes";
constexpr int64_t kXgmiType = 11;
constexpr int64_t kWeightOfHop = 15;

/// The PCI address of each node that is a GPU, by the node's name.
std::map<std::string, std::string> gpu_nodes(const SystemFiles& system) {
  std::map<std::string, std::string> addresses;
  for (const std::string& node : system.list(kNodes)) {
    const std::string lines = system.read(text("{}/{}/properties", kNodes, node));
    const int64_t location = property(lines, "location_id").value_or(0);
    // An APU's node has SIMDs too, so it is the location that tells a CPU's node.
    if (property(lines, "simd_count").value_or(0) == 0 || location == 0) continue;
    addresses[node] = text("{:04x}:{:02x}:{:02x}.{:x}", property(lines, "domain").value_or(0),
                           (location >> 8) & 0xff, (location >> 3) & 0x1f, location & 7);
  }
  return addresses;
}

}  // namespace

void add_kfd_links(Machine& machine, const SystemFiles& system) {
  const std::map<std::string, std::string> addresses = gpu_nodes(system);
  for (const auto& [node, address] : addresses) {
    machine.gpu(address);
    const std::string links = text("{}/{}/io_links", kNodes, node);
    for (const std::string& link : system.list(links)) {
      const std::string lines = system.read(text("{}/{}/properties", links, link));
      const auto peer = addresses.find(std::to_string(property(lines, "node_to").value_or(-1)));
      if (property(lines, "type") != kXgmiType || peer == addresses.end()) continue;
      Pairing pairing = machine.pairing(address, peer->second);
      const int64_t hops = property(lines, "weight").value_or(0) / kWeightOfHop;
      pairing.fabric_hops = static_cast<int>(std::clamp<int64_t>(hops, 1, 8));
      // Unlike hwloc's matrix, which gives all pairs one figure, this is the link's own.
      const int64_t megabytes = property(lines, "max_bandwidth").value_or(0);
      if (megabytes > 0) pairing.fabric_gbps = static_cast<double>(megabytes) / 1000;
      machine.set_pairing(address, peer->second, pairing);
    }
  }
}

}  // namespace rf
