#include "schedule/schedule.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "schedule/algorithms.hpp"
#include "schedule/rails.hpp"

namespace rf {
namespace {

bool is_single_node_ring(const Placement& placement, const Shape& shape) {
  return placement.nodes.size() == 1 && placement.ranks > 1 && shape.algorithm == rfAlgoRing &&
         has_algorithms(shape.collective);
}

void require_valid(const Placement& placement, const Shape& shape, int rank) {
  const auto require = [&](bool holds, const char* fault) {
    if (holds) return;
    fail(rfInternalError, "no {} schedule of {} for rank {} of {}: {}", name(shape.algorithm),
         name(shape.collective), rank, placement.ranks, fault);
  };
  require(has_schedule(placement, shape.collective), "it runs as sends and receives");
  require(rank >= 0 && rank < placement.ranks, "there is no such rank");
  require(!has_root(shape.collective) || (shape.root >= 0 && shape.root < placement.ranks),
          "there is no such root");
  require(shape.algorithm >= rfAlgoRing && shape.algorithm <= rfAlgoDirect,
          "pick an algorithm first");
  require(shape.variant >= 0 && shape.variant < variant_count(placement, shape),
          "there is no such variant");
  require(!shape.eager || placement.nodes.size() == 1 || links_all_pairs(placement),
          "not all pairs are linked");
  const bool direct = shape.algorithm == rfAlgoDirect || !has_algorithms(shape.collective);
  require(shape.reach == Reach::Staged || direct || placement.nodes.size() > 1,
          "on one node only direct reaches peers' buffers");
}

}  // namespace

bool has_algorithms(Collective collective) {
  return reduces(collective) || collective == Collective::Broadcast ||
         collective == Collective::AllGather;
}

bool has_schedule(const Placement& placement, Collective collective) {
  if (has_algorithms(collective) || collective == Collective::Barrier) return true;
  return placement.nodes.size() == 1 &&
         (collective == Collective::AlltoAll || has_root(collective));
}

bool links_all_pairs(const Placement& placement) {
  constexpr int kMostRanks = 4;  // their rings and trees use nearly all pairs anyway
  return placement.ranks > 1 && placement.ranks <= kMostRanks &&
         std::ssize(placement.nodes) == placement.ranks;
}

int variant_count(const Placement& placement, const Shape& shape) {
  if (!is_single_node_ring(placement, shape)) return 1;
  return static_cast<int>(placement.nodes.front().links.rings.size());
}

Schedule build_schedule(const Placement& placement, const Shape& shape, int rank) {
  require_valid(placement, shape, rank);
  if (placement.nodes.size() > 1) {
    if (shape.eager) return direct_schedule(placement.ranks, shape, rank);
    return shape.reach == Reach::Staged ? hierarchical_schedule(placement, shape, rank)
                                        : reach_within_node(placement, shape, rank);
  }
  if (shape.collective == Collective::Barrier) return {};
  if (is_single_node_ring(placement, shape)) {
    return ring_schedule(placement.nodes.front().links.rings[shape.variant], shape, rank);
  }
  if (shape.algorithm == rfAlgoTree && placement.ranks > 1 && has_algorithms(shape.collective)) {
    return tree_schedule(placement, shape, rank);
  }
  return shape.reach == Reach::Staged ? direct_schedule(placement.ranks, shape, rank)
                                      : mapped_schedule(placement.ranks, shape, rank);
}

std::vector<int> neighbours(const Placement& placement, int rank) {
  std::vector<int> peers = placement.nodes[position_of(placement, rank).node].ranks;
  std::erase(peers, rank);
  if (placement.nodes.size() == 1) return peers;
  for (int peer = 0; links_all_pairs(placement) && peer < placement.ranks; ++peer) {
    if (peer != rank) peers.push_back(peer);
  }
  for (const rfAlgorithm_t algorithm : {rfAlgoRing, rfAlgoTree, rfAlgoDirect}) {
    const std::vector<int> remote = Rails(placement, algorithm, rank).remote_peers();
    peers.insert(peers.end(), remote.begin(), remote.end());
  }
  std::ranges::sort(peers);
  peers.erase(std::ranges::unique(peers).begin(), peers.end());
  return peers;
}

}  // namespace rf
