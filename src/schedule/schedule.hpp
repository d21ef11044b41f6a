// A schedule is one rank's steps for a collective. It counts in chunks, so it serves every size.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <vector>

#include "schedule/step.hpp"
#include "topology/node_links.hpp"

namespace rf {

/// A peer appears at most once among the messages of each side, and never is the rank itself.
struct Step {
  Action action = Action::Copy;
  std::vector<Ref> sources;
  std::vector<Ref> targets;
  uint32_t lag = 0;  ///< pipeline steps by which it trails the first round
};

/// Where all ranks end with the same bytes: whether the step's messages on that side are bytes that
/// it also keeps in its Output. A message is that at both of its ends, or at neither.
inline bool holds_results(const Step& step, bool targets) {
  return (targets || step.action == Action::Copy || step.action == Action::Spread) &&
         std::ranges::find(step.targets, Place::Output, &Ref::place) != step.targets.end();
}

struct Schedule {
  /// AllReduce, Broadcast and Reduce cut their buffers into this many chunks, the same on every
  /// rank. In the other collectives a chunk is the call's `count` elements, and this is 1.
  uint32_t chunks = 1;
  uint32_t interleave = 1;  ///< rounds in a pipeline step; the same on every rank
  std::vector<Step> steps;
};

/// Who is where. Every rank has the same one.
struct Placement {
  struct Node {
    std::vector<int> ranks;  ///< ascending; `links` names them by position here
    NodeLinks links;
  };
  std::vector<Node> nodes;  ///< ordered by their lowest rank
  int ranks = 0;
  double network_latency_us = 10;
  double network_gbps = 12.5;  ///< GB/s one way, for a node
};

/// How a schedule reaches the buffers of a node's ranks.
enum class Reach : uint8_t {
  Staged,  ///< through links alone
  Push,    ///< reads and writes peers' buffers; on one node it sends no message
  Pull,    ///< reads peers' buffers, and writes none
};

/// Names a schedule.
struct Shape {
  Collective collective = Collective::AllReduce;
  rfAlgorithm_t algorithm = rfAlgoDirect;
  /// Direct in one hop: more bytes for less latency. On one node the bits are the same as without.
  /// Across nodes it needs `links_all_pairs`.
  bool eager = false;
  /// On one node, other than Staged only for direct. The executor makes sure that a node's ranks
  /// have entered the call before such a schedule starts, and have finished it before any leaves.
  Reach reach = Reach::Staged;
  int root = 0;
  int variant = 0;  ///< which ring; variants have the same chunks and interleave

  auto operator<=>(const Shape&) const = default;
};

/// Whether the collective has a ring and a tree beside direct.
bool has_algorithms(Collective collective);

/// Whether the collective has schedules here. If not, it runs as sends and receives: AlltoAllv
/// always does, and AlltoAll, Gather and Scatter do across nodes.
bool has_schedule(const Placement& placement, Collective collective);

/// Whether all ranks are each other's neighbours though on several nodes: a few, of one rank each.
bool links_all_pairs(const Placement& placement);

/// How many variants run side by side.
int variant_count(const Placement& placement, const Shape& shape);

Schedule build_schedule(const Placement& placement, const Shape& shape, int rank);

/// The ranks that `rank` has links to, ascending: all others on its node, and those on other nodes
/// that any of its schedules names, for any root. The relation is symmetric.
std::vector<int> neighbours(const Placement& placement, int rank);

}  // namespace rf
