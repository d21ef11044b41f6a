// What a communicator needs from the topology of its node.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace rf {

/// One rank of a node.
struct Seat {
  std::string pci_address;  ///< of its GPU; empty for a CPU rank. Ranks may share one.
  int cpu = -1;             ///< a CPU that it runs on, or -1
};

/// Seats are named by their position in the list given to plan_node.
struct NodeLinks {
  /// Each holds every seat once. Several run at once where there are several links. 1 to 8.
  std::vector<std::vector<int>> rings;
  /// Two spanning trees, as each seat's parent (-1 at the root), with at most 3 children each.
  /// Empty where any seat may be any other's parent: a double binary tree over rings[0] serves.
  std::vector<std::vector<int>> trees;
  /// Every pair has a link of its own, shares a switch fabric, or shares a GPU or host memory.
  bool fully_linked = true;
  double latency_us = 0;  ///< of one hop
  double link_gbps = 0;   ///< GB/s one way, on the slowest link of a ring, while all rings run
  double rank_gbps = 0;   ///< GB/s one way, over all links of a rank together
};

/// Reads this machine, or the hwloc XML file if one is named, and the GPU runtime. Takes no time
/// where the answer is plain: one GPU, two seats, or CPU ranks. If the file doesn't have the seats'
/// GPUs, seat i takes its GPU i, wrapping around. A bad file throws rfInvalidArgument.
NodeLinks plan_node(std::span<const Seat> seats, const std::string& xml_file);

/// Binds the calling thread near that GPU, within its present binding. Best effort.
void bind_thread_near(const std::string& pci_address);

/// Asks that these pages, which are not yet touched, come from that GPU's NUMA node. Best effort.
void place_memory_near(void* pages, size_t bytes, const std::string& pci_address);

}  // namespace rf
