#include "topology/link_graph.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "base/text.hpp"

namespace rf {
namespace {

// GB/s one way, assumed where nothing reports a figure.
constexpr double kPcieGbps = 15.75;  // 16 lanes of PCIe 3
constexpr double kFabricGbps = 50;   // one xGMI link of an MI200
constexpr double kSocketGbps = 16;   // what GPUs get of the link between two CPUs
constexpr double kMemoryGbps = 1000;

/// Each count has 8 bits to itself, which holds the 64 links of the largest ring.
uint64_t penalty_of(const Link& link) {
  const auto count = [](bool present, unsigned place) { return uint64_t{present} << (8 * place); };
  return count(link.path == Path::Socket, 4) + count(link.through_host, 3) +
         count(link.path >= Path::PcieSwitch, 2) + count(link.path == Path::FabricRelay, 1) +
         count(link.path > Path::Partition, 0);
}

/// Finds the channels between two devices, and numbers them as it meets them.
class Router {
 public:
  explicit Router(const Machine& machine) : machine_(machine) {
    const std::vector<Device>& gpus = machine.gpus();
    for (const Device& a : gpus) {
      std::vector<int>& near = neighbours_.emplace_back();
      for (int b = 0; b < std::ssize(gpus); ++b) {
        if (machine.pairing(a.pci_address, gpus[b].pci_address).fabric_hops == 1) near.push_back(b);
      }
    }
  }

  Link connect(const Device& from, const Device& to) {
    const Pairing pairing = machine_.pairing(from.pci_address, to.pci_address);
    Link link;
    link.through_host = !pairing.peer_access || from.pci_address.empty() || to.pci_address.empty();
    if (!link.through_host && from.card() == to.card()) {
      link.path = Path::Partition;
      link.route = {channel(from.pci_address + " to its GPU's memory", kMemoryGbps)};
    } else if (!link.through_host && pairing.fabric_hops > 0) {
      link.path = pairing.fabric_hops == 1 ? Path::Fabric : Path::FabricRelay;
      link.route = over_fabric(from, to);
    } else if (!link.through_host && from.switch_gbps > 0 && to.switch_gbps > 0) {
      link.path = Path::FabricSwitch;
      link.route = {channel(from.pci_address + " to the switch fabric", from.switch_gbps),
                    channel("the switch fabric to " + to.pci_address, to.switch_gbps)};
    } else {
      link.path = std::max(pcie_path(from, to), link.through_host ? Path::HostBridge : Path::Same);
      link.route = over_pcie(from, to, link.path);
    }
    link.gbps = kMemoryGbps;
    for (const int used : link.route) link.gbps = std::min(link.gbps, channels_[used].gbps);
    link.penalty = penalty_of(link);
    return link;
  }

  std::vector<Conduit> take_channels() { return std::move(channels_); }

 private:
  int channel(const std::string& name, double gbps) {
    const auto [at, is_new] = numbers_.try_emplace(name, static_cast<int>(channels_.size()));
    if (is_new) channels_.push_back({name, gbps});
    return at->second;
  }

  int fabric_channel(const Device& from, const Device& to) {
    const Pairing pairing = machine_.pairing(from.pci_address, to.pci_address);
    const double gbps = pairing.fabric_gbps > 0 ? pairing.fabric_gbps : kFabricGbps;
    return channel(from.card() + " to " + to.card(), gbps / pairing.fabric_hops);
  }

  /// By the fewest hops. The GPUs on the way need not be in the graph.
  std::vector<int> over_fabric(const Device& from, const Device& to) {
    const int source = machine_.find_gpu(from.pci_address);
    const int target = machine_.find_gpu(to.pci_address);
    std::vector<int> onward(neighbours_.size(), -1);
    onward[target] = target;
    std::vector<int> queue{target};
    for (size_t i = 0; i < queue.size() && onward[source] < 0; ++i) {
      for (const int near : neighbours_[queue[i]]) {
        if (onward[near] >= 0) continue;
        onward[near] = queue[i];
        queue.push_back(near);
      }
    }
    if (onward[source] < 0) return {fabric_channel(from, to)};  // the relays are hidden from us
    std::vector<int> route;
    for (int at = source; at != target; at = onward[at]) {
      route.push_back(fabric_channel(machine_.gpus()[at], machine_.gpus()[onward[at]]));
    }
    return route;
  }

  std::vector<int> over_pcie(const Device& from, const Device& to, Path path) {
    const size_t shared = path == Path::PcieSwitch ? shared_uplinks(from, to) : 0;
    const auto use = [&](const char* way, const Uplink& uplink) {
      return channel(way + uplink.below, uplink.gbps > 0 ? uplink.gbps : kPcieGbps);
    };
    std::vector<int> route;
    for (size_t i = from.uplinks.size(); i > shared; --i) {
      route.push_back(use("up from ", from.uplinks[i - 1]));
    }
    if (path == Path::Socket) {
      route.push_back(
          channel(text("socket {} to socket {}", from.package, to.package), kSocketGbps));
    }
    for (size_t i = shared; i < to.uplinks.size(); ++i) {
      route.push_back(use("down to ", to.uplinks[i]));
    }
    return route;
  }

  const Machine& machine_;
  std::vector<std::vector<int>> neighbours_;
  std::map<std::string, int> numbers_;
  std::vector<Conduit> channels_;
};

}  // namespace

size_t shared_uplinks(const Device& a, const Device& b) {
  const auto ends = std::ranges::mismatch(a.uplinks, b.uplinks, {}, &Uplink::below, &Uplink::below);
  return static_cast<size_t>(ends.in1 - a.uplinks.begin());
}

Path pcie_path(const Device& a, const Device& b) {
  if (shared_uplinks(a, b) > 0) return Path::PcieSwitch;
  return a.package == b.package ? Path::HostBridge : Path::Socket;
}

LinkGraph::LinkGraph(const Machine& machine, std::span<const int> gpus) {
  int some_package = 0;
  for (const int gpu : gpus) {
    Device& device = vertices_.emplace_back(gpu == kCpus ? Device{} : machine.gpus()[gpu]);
    if (gpu != kCpus && device.uplinks.empty()) device.uplinks = {{device.card(), 0}};
    some_package = std::max(some_package, device.package);
  }
  // A vertex of unknown place, as in a virtual machine, must not look like a socket of its own.
  for (Device& device : vertices_) {
    if (device.package < 0) device.package = some_package;
  }
  Router router(machine);
  for (const Device& from : vertices_) {
    for (const Device& to : vertices_) {
      links_.push_back(&from == &to ? Link{} : router.connect(from, to));
    }
  }
  channels_ = router.take_channels();
}

bool LinkGraph::fully_linked() const {
  // Partitions share their GPU's links to others.
  const bool parts = std::ranges::find(links_, Path::Partition, &Link::path) != links_.end();
  const Path farthest = parts ? Path::Partition : Path::FabricSwitch;
  return size() <= 2 ||
         std::ranges::all_of(links_, [&](const Link& l) { return l.path <= farthest; });
}

double LinkGraph::egress_gbps() const {
  const bool one_card = std::ranges::max(links_, {}, &Link::path).path == Path::Partition;
  double least = std::numeric_limits<double>::infinity();
  for (int from = 0; from < size(); ++from) {
    std::set<int> fabric_ports;
    double over_pcie = 0;
    for (int to = 0; to < size(); ++to) {
      const Link& out = link(from, to);
      if (out.path >= Path::PcieSwitch) {
        over_pcie = std::max(over_pcie, out.gbps);
      } else if (to != from && (out.path != Path::Partition || one_card)) {
        fabric_ports.insert(out.route.front());
      }
    }
    double over_fabric = 0;
    for (const int port : fabric_ports) over_fabric += channels_[port].gbps;
    least = std::min(least, fabric_ports.empty() ? over_pcie : over_fabric);
  }
  return least;
}

}  // namespace rf
