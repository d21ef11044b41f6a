// The single best ring: a travelling salesman's tour over the links' penalties.
#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <tuple>

#include "topology/rings.hpp"

namespace rf {
namespace {

constexpr int kMostSolvedExactly = 16;

/// The penalty first; among equals, the fewer channels the better.
uint64_t cost(const LinkGraph& graph, int from, int to) {
  const Link& link = graph.link(from, to);
  return (link.penalty << 16U) + link.route.size();
}

uint64_t cost(const LinkGraph& graph, const Ring& ring) {
  uint64_t sum = 0;
  for (size_t i = 0; i < ring.size(); ++i) sum += cost(graph, ring[i], ring[(i + 1) % ring.size()]);
  return sum;
}

/// Whether the walk through the PCIe tree is already the best, so that no search is needed.
bool is_plain(const LinkGraph& graph) {
  bool only_pcie = true;
  for (int from = 0; from < graph.size(); ++from) {
    for (int to = 0; to < from; ++to) {
      const Link& link = graph.link(from, to);
      only_pcie &= link.path >= Path::PcieSwitch && !link.through_host;
    }
  }
  return only_pcie || graph.fully_linked();
}

/// Held and Karp's dynamic programme. The last vertex is the fixed start, and isn't in the sets.
Ring solve_exactly(const LinkGraph& graph) {
  const int start = graph.size() - 1;
  const unsigned everyone = (1U << start) - 1;
  std::vector<uint64_t> cheapest((size_t{everyone} + 1) * start);
  const auto at = [&](unsigned set, int last) { return (size_t{set} * start) + last; };
  // The cheapest way from the start through all of `set` to `next`, and the vertex before `next`.
  const auto arrive = [&](unsigned set, int next) {
    std::pair best(set == 0 ? cost(graph, start, next) : std::numeric_limits<uint64_t>::max(),
                   start);
    for (unsigned rest = set; rest != 0; rest &= rest - 1) {
      const int last = std::countr_zero(rest);
      const uint64_t total = cheapest[at(set, last)] + cost(graph, last, next);
      if (total < best.first) best = {total, last};
    }
    return best;
  };
  for (unsigned set = 1; set <= everyone; ++set) {
    for (unsigned rest = set; rest != 0; rest &= rest - 1) {
      const int last = std::countr_zero(rest);
      cheapest[at(set, last)] = arrive(set ^ (1U << last), last).first;
    }
  }
  Ring ring{start};
  for (unsigned set = everyone; set != 0; set ^= 1U << ring.back()) {
    ring.push_back(arrive(set, ring.back()).second);
  }
  return ring;
}

/// Reverses stretches of the ring for as long as that makes it cheaper (2-opt).
Ring untangle(const LinkGraph& graph, Ring ring) {
  const int size = graph.size();
  for (bool improved = true; improved;) {
    improved = false;
    for (int i = 1; i < size; ++i) {
      for (int j = i + 1; j < size; ++j) {
        const int before = ring[i - 1];
        const int after = ring[(j + 1) % size];
        if (cost(graph, before, ring[j]) + cost(graph, ring[i], after) <
            cost(graph, before, ring[i]) + cost(graph, ring[j], after)) {
          std::reverse(ring.begin() + i, ring.begin() + j + 1);
          improved = true;
        }
      }
    }
  }
  return ring;
}

}  // namespace

Ring in_tree_order(const LinkGraph& graph) {
  Ring ring(graph.size());
  std::iota(ring.begin(), ring.end(), 0);
  std::ranges::stable_sort(ring, [&](int left, int right) {
    const Device& a = graph.vertex(left);
    const Device& b = graph.vertex(right);
    if (a.package != b.package || a.numa_node != b.numa_node) {
      return std::tie(a.package, a.numa_node) < std::tie(b.package, b.numa_node);
    }
    return std::ranges::lexicographical_compare(a.uplinks, b.uplinks, {}, &Uplink::below,
                                                &Uplink::below);
  });
  return ring;
}

uint64_t ring_penalty(const LinkGraph& graph, const Ring& ring) { return cost(graph, ring) >> 16U; }

Ring best_ring(const LinkGraph& graph) {
  Ring ring = in_tree_order(graph);
  if (!is_plain(graph)) {
    Ring found = graph.size() <= kMostSolvedExactly ? solve_exactly(graph) : untangle(graph, ring);
    if (cost(graph, found) < cost(graph, ring)) ring = std::move(found);
  }
  std::ranges::rotate(ring, std::ranges::find(ring, 0));
  return ring;
}

}  // namespace rf
