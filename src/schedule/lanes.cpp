#include "schedule/lanes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "schedule/algorithms.hpp"

namespace rf {

Position position_of(const Placement& placement, int rank) {
  int node = 0;
  for (const Placement::Node& candidate : placement.nodes) {
    const auto found = std::ranges::lower_bound(candidate.ranks, rank);
    if (found != candidate.ranks.end() && *found == rank) {
      return {node, static_cast<int>(found - candidate.ranks.begin())};
    }
    ++node;
  }
  fail(rfInternalError, "rank {} is on none of the {} nodes", rank, node);
}

bool all_fully_linked(const Placement& placement) {
  return std::ranges::all_of(placement.nodes,
                             [](const Placement::Node& node) { return node.links.fully_linked; });
}

int lane_count(const Placement& placement, rfAlgorithm_t algorithm) {
  if (placement.nodes.size() == 1) return 2;
  // A link is in the stars of its two ends at most, but it may be in every other kind of tree.
  const bool stars = algorithm == rfAlgoDirect || all_fully_linked(placement);
  int lanes = stars ? kMaxLanes : 2;
  for (const Placement::Node& node : placement.nodes) {
    lanes = std::min(lanes, static_cast<int>(node.ranks.size()));
  }
  // Each half of the double tree gets as many lanes as the other.
  return algorithm == rfAlgoTree ? std::max(2, lanes - (lanes % 2)) : lanes;
}

Lanes::Lanes(const Placement& placement, rfAlgorithm_t algorithm, int rank)
    : placement_(placement),
      algorithm_(algorithm),
      self_(position_of(placement, rank)),
      count_(lane_count(placement, algorithm)) {
  for (int lane = 0; lane < count_; ++lane) inside_.push_back(plan_inside(lane));
  // Direct has one tree for all lanes, so that every chunk is added up in the same order.
  if (algorithm != rfAlgoRing) between_.push_back(SpanningTree::binary(nodes(), 0));
  if (algorithm == rfAlgoTree) between_.push_back(SpanningTree::binary(nodes(), 1));
}

int Lanes::size(int node) const { return static_cast<int>(placement_.nodes[node].ranks.size()); }

// Leaders are spaced round the ring, which puts them on different sockets and switches.
Position Lanes::leader(int lane, int node) const {
  return {node, placement_.nodes[node].links.rings.front()[leader_place(lane, node)]};
}

int Lanes::leader_rank(int lane, int node) const {
  return placement_.nodes[node].ranks[leader(lane, node).seat];
}

Position Lanes::top(int lane) const {
  if (nodes() == 1) return {0, inside_[lane].top()};
  return leader(lane, between_[lane % between_.size()].top());
}

SpanningTree Lanes::plan_inside(int lane) const {
  const NodeLinks& links = placement_.nodes[self_.node].links;
  if (algorithm_ == rfAlgoDirect || (links.fully_linked && nodes() > 1)) {
    return SpanningTree::star(size(self_.node), leader(lane, self_.node).seat);
  }
  if (algorithm_ == rfAlgoRing) {
    return SpanningTree::arms(links.rings.front(), leader_place(lane, self_.node));
  }
  return links.trees.empty() ? SpanningTree::binary(links.rings.front(), lane)
                             : SpanningTree(links.trees[lane % links.trees.size()]);
}

Branch Lanes::between(int lane, int root_node, Flow flow) const {
  if (!between_.empty()) return between_[lane % between_.size()].branch(self_.node, root_node);
  const int away = flow == Flow::FromRoot ? 1 : -1;
  Branch path;
  path.depth = wrap(away * (self_.node - root_node), nodes());
  if (path.depth > 0) path.parent = wrap(self_.node - away, nodes());
  if (path.depth < nodes() - 1) {
    path.children.push_back({wrap(self_.node + away, nodes()), path.depth == nodes() - 2});
  }
  return path;
}

Fork Lanes::fork(int lane, Position root, Flow flow) const {
  const std::vector<int>& ranks = placement_.nodes[self_.node].ranks;
  const SpanningTree& tree = inside_[lane];
  const int gate = nodes() == 1 ? root.seat : leader(lane, self_.node).seat;
  const int entry = root.node == self_.node ? root.seat : gate;
  const Branch outer = between(lane, root.node, flow);

  Fork fork{tree.branch(self_.seat, entry), ranks[self_.seat]};
  fork.depth += outer.depth - tree.distance(entry, gate);
  if (fork.parent >= 0) fork.parent = ranks[fork.parent];
  for (Branch::Child& child : fork.children) {
    if (child.id < self_.seat) ++fork.earlier;
    child = {ranks[child.id], child.leaf && (child.id != gate || outer.children.empty())};
  }
  if (self_.seat == gate) {
    if (outer.parent >= 0) fork.parent = leader_rank(lane, outer.parent);
    for (const Branch::Child& child : outer.children) {
      fork.children.push_back({leader_rank(lane, child.id), child.leaf && size(child.id) == 1});
    }
  }
  return fork;
}

std::vector<Ticket> Lanes::tickets() const {
  std::vector<Ticket> all;
  all.reserve(placement_.ranks);
  std::vector<int> turns(count_);
  for (int node = 0; node < nodes(); ++node) {
    const Placement::Node& here = placement_.nodes[node];
    const auto issue = [&](int place, int lane, int wave) {
      const int seat = here.links.rings.front()[place];
      all.push_back({here.ranks[seat], {node, seat}, lane, wave, turns[lane]++});
    };
    if (size(node) == 1) {
      issue(0, node % count_, 0);
      continue;
    }
    for (int lane = 0; lane < count_; ++lane) {
      const int first = leader_place(lane, node);
      for (int place = first; place < leader_place(lane + 1, node); ++place) {
        issue(place, lane, place - first);
      }
    }
  }
  return all;
}

std::vector<int> Lanes::remote_peers() const {
  std::vector<int> peers;
  for (int lane = 0; lane < count_; ++lane) {
    if (leader(lane, self_.node).seat != self_.seat) continue;
    for (const Flow flow : {Flow::FromRoot, Flow::ToRoot}) {
      for (const Branch::Child& child : between(lane, self_.node, flow).children) {
        peers.push_back(leader_rank(lane, child.id));
      }
    }
  }
  return peers;
}

}  // namespace rf
