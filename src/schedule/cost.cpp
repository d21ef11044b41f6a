#include "schedule/cost.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "schedule/rails.hpp"
#include "schedule/spanning_tree.hpp"

namespace rf {
namespace {

/// About what an executor sends in one message.
constexpr double kTileBytes = 256 * 1024;
// For a node that states no figures: PCIe.
constexpr double kUnknownLatencyUs = 2;
constexpr double kUnknownGbps = 12;

double stated_or(double figure, double fallback) { return figure > 0 ? figure : fallback; }

int binary_height(size_t size) { return static_cast<int>(std::bit_width(size)) - 1; }

/// A tree that hangs from any vertex is about half as high again, not counting a top that has only
/// one child.
double rehung_height(size_t size) {
  return std::max(1.0, std::ceil(1.5 * binary_height(size - 1)));
}

int double_tree_height(const Placement::Node& node) {
  if (node.links.trees.empty()) return binary_height(node.ranks.size());
  int height = 0;
  for (const std::vector<int>& parents : node.links.trees) {
    const SpanningTree tree(parents);
    for (int seat = 0; seat < static_cast<int>(parents.size()); ++seat) {
      height = std::max(height, tree.distance(seat, tree.top()));
    }
  }
  return height;
}

/// What the busiest of `size` members of a double tree sends or receives.
double double_tree_share(double size) {
  if (size > 3) return 2;
  if (size > 2) return 1.5;
  return 1;
}

/// The same for a node's own trees, in which a rank may be inner twice.
double double_tree_share(const Placement::Node& node) {
  if (node.links.trees.empty()) return double_tree_share(static_cast<double>(node.ranks.size()));
  std::vector<int> edges(node.ranks.size());
  for (const std::vector<int>& parents : node.links.trees) {
    for (size_t seat = 0; seat < parents.size(); ++seat) {
      if (parents[seat] < 0) continue;
      ++edges[seat];
      ++edges[parents[seat]];
    }
  }
  return std::ranges::max(edges) / 2.0;
}

Load on_one_node(const Placement::Node& node, bool all_reduce, bool ring) {
  const auto ranks = static_cast<double>(node.ranks.size());
  const double passes = all_reduce ? 2 : 1;
  Load load;
  if (ring) {
    const auto rings = static_cast<double>(node.links.rings.size());
    load.node_hops = passes * (ranks - 1);
    load.chunk = (all_reduce ? 1 / ranks : 1) / rings;
    load.rank = all_reduce ? 2 * (ranks - 1) / ranks : 1;
    load.link = load.rank / rings;
  } else {
    load.node_hops = all_reduce ? 2 * double_tree_height(node) : rehung_height(node.ranks.size());
    load.chunk = 0.5;
    load.rank = double_tree_share(node);
    load.link = 1;
  }
  return load;
}

Load across_nodes(const Placement& placement, bool all_reduce, rfAlgorithm_t algorithm) {
  const bool ring = algorithm == rfAlgoRing;
  const auto nodes = static_cast<double>(placement.nodes.size());
  const double rails = rail_count(placement, algorithm);
  const double passes = all_reduce ? 2 : 1;
  Load load;
  for (const Placement::Node& node : placement.nodes) {
    const int size = static_cast<int>(node.ranks.size());
    if (size == 1) continue;
    const bool star = node.links.fully_linked;
    int height = 1;
    if (!star) height = ring ? size / 2 : double_tree_height(node) + 1;
    load.node_hops = std::max(load.node_hops, 2.0 * height);
    load.link = std::min(2.0, rails) / rails;
    load.rank = std::max(load.rank, star ? (size + rails - 2) / rails : 2);
  }
  if (ring) {
    load.network_hops = passes * (nodes - 1);
    load.chunk = (all_reduce ? 1 / nodes : 1) / rails;
    load.network = all_reduce ? 2 * (nodes - 1) / nodes : 1;
  } else {
    const size_t size = placement.nodes.size();
    load.network_hops = all_reduce ? 2 * binary_height(size) : rehung_height(size);
    load.chunk = 1 / rails;
    load.network = double_tree_share(nodes);
  }
  return load;
}

/// What the busiest of `parts` must send or receive, where they hold `ranks` ranks between them
/// and the smallest holds `fewest`.
double least_share(Collective collective, double parts, double ranks, double fewest) {
  if (parts < 2 || collective == Collective::Barrier) return 0;
  if (collective == Collective::AllReduce) return 2 * (parts - 1) / parts;
  if (collective == Collective::Broadcast || collective == Collective::Reduce) return 1;
  return ranks - fewest;
}

}  // namespace

Speeds::Speeds(const Placement& placement)
    : node_latency(0),
      network_latency(placement.network_latency_us),
      link(std::numeric_limits<double>::infinity()),
      rank(link),
      network(placement.network_gbps * kBytesPerUsPerGbps) {
  for (const Placement::Node& node : placement.nodes) {
    if (node.ranks.size() == 1) continue;
    const double link_gbps = stated_or(node.links.link_gbps, kUnknownGbps);
    node_latency = std::max(node_latency, stated_or(node.links.latency_us, kUnknownLatencyUs));
    link = std::min(link, link_gbps * kBytesPerUsPerGbps);
    rank = std::min(rank, stated_or(node.links.rank_gbps, link_gbps) * kBytesPerUsPerGbps);
  }
}

double modelled_us(const Speeds& speeds, const Load& load, uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  const double latency =
      (load.node_hops * speeds.node_latency) + (load.network_hops * speeds.network_latency);
  const double forwarding = std::min(size * load.chunk, kTileBytes) *
                            ((load.node_hops / speeds.link) + (load.network_hops / speeds.network));
  const double busiest = size * std::max({load.link / speeds.link, load.rank / speeds.rank,
                                          load.network / speeds.network});
  return latency + std::max(forwarding, busiest);
}

Load estimate_load(const Placement& placement, Collective collective, rfAlgorithm_t algorithm) {
  const bool all_reduce = collective == Collective::AllReduce;
  if (placement.nodes.size() > 1) return across_nodes(placement, all_reduce, algorithm);
  return on_one_node(placement.nodes.front(), all_reduce, algorithm == rfAlgoRing);
}

double limit_us(const Placement& placement, Collective collective, uint64_t bytes) {
  const Speeds speeds(placement);
  const auto size = static_cast<double>(bytes);
  const double ranks = placement.ranks;
  if (placement.nodes.size() == 1) {
    return size * least_share(collective, ranks, ranks, 1) / speeds.rank;
  }
  double fewest = ranks;
  for (const Placement::Node& node : placement.nodes) {
    fewest = std::min(fewest, static_cast<double>(node.ranks.size()));
  }
  const auto nodes = static_cast<double>(placement.nodes.size());
  return size * least_share(collective, nodes, ranks, fewest) / speeds.network;
}

double estimate_us(const Placement& placement, const Shape& shape, uint64_t bytes) {
  const Speeds speeds(placement);
  const Collective collective = shape.collective;
  if (placement.ranks == 1) return 0;
  if (cuts_one_buffer(collective) && shape.algorithm != rfAlgoDirect) {
    return modelled_us(speeds, estimate_load(placement, collective, shape.algorithm), bytes);
  }
  // The others move about the bytes that they must, so only their hops are left to count.
  const bool ring = shape.algorithm == rfAlgoRing;
  const double passes = shape.eager || !cuts_one_buffer(collective) ? 1 : 2;
  const size_t nodes = placement.nodes.size();
  Load hops;
  if (nodes == 1) {
    hops.node_hops = ring ? placement.ranks - 1 : passes;
  } else {
    hops.node_hops = 2;
    hops.network_hops = shape.eager ? 1
                        : ring      ? static_cast<double>(nodes - 1)
                                    : 2.0 * binary_height(nodes);
  }
  return modelled_us(speeds, hops, 0) + limit_us(placement, collective, bytes);
}

}  // namespace rf
