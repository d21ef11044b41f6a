// A rail is a spanning tree over all ranks, which some of a call's chunks follow. It has one
// leader on each node. The leaders form a ring or a binary tree, and each hangs its own node below
// itself, so a chunk enters a node once, and different rails cross the network at different ranks.
//
// No link is in more than two rails. The timetables rest on that.
#pragma once

#include <vector>

#include "schedule/schedule.hpp"
#include "schedule/spanning_tree.hpp"

namespace rf {

inline constexpr int kMaxRails = 8;

/// A rank, as its node and its position in that node's `ranks`.
struct Position {
  int node = 0;
  int seat = 0;
};

Position position_of(const Placement& placement, int rank);
bool all_fully_linked(const Placement& placement);
int rail_count(const Placement& placement, rfAlgorithm_t algorithm);

/// A Branch whose ids are ranks. The children on this node come first, in ascending order.
struct Fork : Branch {
  int rank = 0;
  int earlier = 0;  ///< children on this node with a lower rank
};

/// A ring carries both kinds of traffic the same way round, so they see different trees.
enum class Flow : uint8_t { FromRoot, ToRoot };

/// How the chunk of one rank travels, in AllGather and ReduceScatter.
struct Ticket {
  int rank;
  Position owner;
  int rail;
  int wave;  ///< counts the chunks of its node in its rail
  int turn;  ///< counts all chunks in its rail
};

/// The rails of one algorithm, as one rank sees them.
class Rails {
 public:
  Rails(const Placement& placement, rfAlgorithm_t algorithm, int rank);

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] Position leader(int rail, int node) const;
  /// The root that makes a rail's tree shallow. Not for rings.
  [[nodiscard]] Position top(int rail) const;
  /// This rank's place in a rail hung from `root`. Depth is 0 at the leader of the root's node, so
  /// it is negative between there and the root.
  [[nodiscard]] Fork fork(int rail, Position root, Flow flow = Flow::FromRoot) const;
  /// One for every rank, in the same order everywhere. A leader's chunk takes its own rail.
  [[nodiscard]] std::vector<Ticket> tickets() const;
  /// This rank's peers on other nodes, for any root. Some may repeat.
  [[nodiscard]] std::vector<int> remote_peers() const;

 private:
  [[nodiscard]] int nodes() const { return static_cast<int>(placement_.nodes.size()); }
  [[nodiscard]] int size(int node) const;
  [[nodiscard]] int leader_place(int rail, int node) const { return rail * size(node) / count_; }
  [[nodiscard]] int leader_rank(int rail, int node) const;
  [[nodiscard]] SpanningTree plan_inside(int rail) const;
  [[nodiscard]] Branch between(int rail, int root_node, Flow flow) const;

  const Placement& placement_;
  rfAlgorithm_t algorithm_;
  Position self_;
  int count_;
  std::vector<SpanningTree> inside_;   ///< over this node's seats, for each rail
  std::vector<SpanningTree> between_;  ///< over the nodes; rails take them in turn. None for a ring
};

}  // namespace rf
