// The links between some GPUs of a machine, and the physical channels that each link runs over.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "topology/machine.hpp"

namespace rf {

/// From near to far.
enum class Path : uint8_t {
  Same,          ///< a vertex to itself
  Partition,     ///< between partitions of one GPU
  Fabric,        ///< an xGMI or NVLink link of their own
  FabricSwitch,  ///< NVSwitch
  FabricRelay,   ///< xGMI by way of other GPUs
  PcieSwitch,    ///< without reaching the CPU
  HostBridge,    ///< through one CPU
  Socket,        ///< through two CPUs
};

/// How many links the ways from their CPU to two devices have in common.
size_t shared_uplinks(const Device& a, const Device& b);

/// The way between two devices that doesn't use a fabric.
Path pcie_path(const Device& a, const Device& b);

/// One direction of a physical link.
struct Conduit {
  std::string name;
  double gbps = 0;
};

struct Link {
  Path path = Path::Same;
  bool through_host = false;  ///< no peer access, so the data stops in host memory
  std::vector<int> route;     ///< channels
  double gbps = 0;            ///< of its slowest channel
  /// What to avoid, summed over the links of a ring or tree: socket crossings above all, then stops
  /// in host memory, then links off the fabric, then relays.
  uint64_t penalty = 0;
};

class LinkGraph {
 public:
  /// Stands, among the positions of GPUs, for the vertex that holds CPU ranks.
  static constexpr int kCpus = -1;

  /// One vertex for each of these distinct positions in machine.gpus().
  LinkGraph(const Machine& machine, std::span<const int> gpus);

  [[nodiscard]] int size() const { return static_cast<int>(vertices_.size()); }
  [[nodiscard]] const Device& vertex(int index) const { return vertices_[index]; }
  [[nodiscard]] const Link& link(int from, int to) const {
    return links_[(static_cast<size_t>(from) * vertices_.size()) + to];
  }
  [[nodiscard]] const std::vector<Conduit>& channels() const { return channels_; }

  /// Every pair has a link of its own, or shares a switch fabric, or all are parts of one GPU.
  [[nodiscard]] bool fully_linked() const;
  /// GB/s out of the worst-connected vertex, over its fabric links if it has any.
  [[nodiscard]] double egress_gbps() const;

 private:
  std::vector<Device> vertices_;
  std::vector<Link> links_;
  std::vector<Conduit> channels_;
};

}  // namespace rf
