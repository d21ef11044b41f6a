#include "schedule/rails.hpp"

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

int rail_count(const Placement& placement, rfAlgorithm_t algorithm) {
  if (placement.nodes.size() == 1) return 2;
  // A link is in the stars of its two ends at most, but it may be in every other kind of tree.
  const bool stars = algorithm == rfAlgoDirect || all_fully_linked(placement);
  int rails = stars ? kMaxRails : 2;
  for (const Placement::Node& node : placement.nodes) {
    rails = std::min(rails, static_cast<int>(node.ranks.size()));
  }
  // Each half of the double tree gets as many rails as the other.
  return algorithm == rfAlgoTree ? std::max(2, rails - (rails % 2)) : rails;
}

Rails::Rails(const Placement& placement, rfAlgorithm_t algorithm, int rank)
    : placement_(placement),
      algorithm_(algorithm),
      self_(position_of(placement, rank)),
      count_(rail_count(placement, algorithm)) {
  for (int rail = 0; rail < count_; ++rail) inside_.push_back(plan_inside(rail));
  // Direct has one tree for all rails, so that every chunk is added up in the same order.
  if (algorithm != rfAlgoRing) between_.push_back(SpanningTree::binary(nodes(), 0));
  if (algorithm == rfAlgoTree) between_.push_back(SpanningTree::binary(nodes(), 1));
}

int Rails::size(int node) const { return static_cast<int>(placement_.nodes[node].ranks.size()); }

// Leaders are spaced round the ring, which puts them on different sockets and switches.
Position Rails::leader(int rail, int node) const {
  return {node, placement_.nodes[node].links.rings.front()[leader_place(rail, node)]};
}

int Rails::leader_rank(int rail, int node) const {
  return placement_.nodes[node].ranks[leader(rail, node).seat];
}

Position Rails::top(int rail) const {
  if (nodes() == 1) return {0, inside_[rail].top()};
  return leader(rail, between_[rail % between_.size()].top());
}

SpanningTree Rails::plan_inside(int rail) const {
  const NodeLinks& links = placement_.nodes[self_.node].links;
  if (algorithm_ == rfAlgoDirect || (links.fully_linked && nodes() > 1)) {
    return SpanningTree::star(size(self_.node), leader(rail, self_.node).seat);
  }
  if (algorithm_ == rfAlgoRing) {
    return SpanningTree::arms(links.rings.front(), leader_place(rail, self_.node));
  }
  return links.trees.empty() ? SpanningTree::binary(links.rings.front(), rail)
                             : SpanningTree(links.trees[rail % links.trees.size()]);
}

Branch Rails::between(int rail, int root_node, Flow flow) const {
  if (!between_.empty()) return between_[rail % between_.size()].branch(self_.node, root_node);
  const int away = flow == Flow::FromRoot ? 1 : -1;
  Branch path;
  path.depth = wrap(away * (self_.node - root_node), nodes());
  if (path.depth > 0) path.parent = wrap(self_.node - away, nodes());
  if (path.depth < nodes() - 1) {
    path.children.push_back({wrap(self_.node + away, nodes()), path.depth == nodes() - 2});
  }
  return path;
}

Fork Rails::fork(int rail, Position root, Flow flow) const {
  const std::vector<int>& ranks = placement_.nodes[self_.node].ranks;
  const SpanningTree& tree = inside_[rail];
  const int gate = nodes() == 1 ? root.seat : leader(rail, self_.node).seat;
  const int entry = root.node == self_.node ? root.seat : gate;
  const Branch outer = between(rail, root.node, flow);

  Fork fork{tree.branch(self_.seat, entry), ranks[self_.seat]};
  fork.depth += outer.depth - tree.distance(entry, gate);
  if (fork.parent >= 0) fork.parent = ranks[fork.parent];
  for (Branch::Child& child : fork.children) {
    if (child.id < self_.seat) ++fork.earlier;
    child = {ranks[child.id], child.leaf && (child.id != gate || outer.children.empty())};
  }
  if (self_.seat == gate) {
    if (outer.parent >= 0) fork.parent = leader_rank(rail, outer.parent);
    for (const Branch::Child& child : outer.children) {
      fork.children.push_back({leader_rank(rail, child.id), child.leaf && size(child.id) == 1});
    }
  }
  return fork;
}

std::vector<Ticket> Rails::tickets() const {
  std::vector<Ticket> all;
  all.reserve(placement_.ranks);
  std::vector<int> turns(count_);
  for (int node = 0; node < nodes(); ++node) {
    const Placement::Node& here = placement_.nodes[node];
    const auto issue = [&](int place, int rail, int wave) {
      const int seat = here.links.rings.front()[place];
      all.push_back({here.ranks[seat], {node, seat}, rail, wave, turns[rail]++});
    };
    if (size(node) == 1) {
      issue(0, node % count_, 0);
      continue;
    }
    for (int rail = 0; rail < count_; ++rail) {
      const int first = leader_place(rail, node);
      for (int place = first; place < leader_place(rail + 1, node); ++place) {
        issue(place, rail, place - first);
      }
    }
  }
  return all;
}

std::vector<int> Rails::remote_peers() const {
  std::vector<int> peers;
  for (int rail = 0; rail < count_; ++rail) {
    if (leader(rail, self_.node).seat != self_.seat) continue;
    for (const Flow flow : {Flow::FromRoot, Flow::ToRoot}) {
      for (const Branch::Child& child : between(rail, self_.node, flow).children) {
        peers.push_back(leader_rank(rail, child.id));
      }
    }
  }
  return peers;
}

}  // namespace rf
