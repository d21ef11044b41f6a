// What every plan must satisfy, judged from a test's own account of the machine.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <numeric>
#include <vector>

#include "topology/node_links.hpp"

namespace rf::test {

using PairTest = std::function<bool(int, int)>;

inline int count_in_ring(const std::vector<int>& ring, const PairTest& counts) {
  int count = 0;
  for (size_t i = 0; i < ring.size(); ++i) count += counts(ring[i], ring[(i + 1) % ring.size()]);
  return count;
}

inline int count_in_tree(const std::vector<int>& parents, const PairTest& counts) {
  int count = 0;
  for (int seat = 0; seat < std::ssize(parents); ++seat) {
    count += parents[seat] >= 0 && counts(parents[seat], seat);
  }
  return count;
}

/// The most links from a seat to the root; the number of seats if there is a cycle.
inline int depth_of(const std::vector<int>& parents) {
  int deepest = 0;
  for (int at : parents) {
    int depth = 0;
    for (; at >= 0 && depth < std::ssize(parents); ++depth) at = parents.at(at);
    deepest = std::max(deepest, depth);
  }
  return deepest;
}

inline void expect_valid(const NodeLinks& links, int seats) {
  std::vector<int> everyone(seats);
  std::iota(everyone.begin(), everyone.end(), 0);
  ASSERT_TRUE(!links.rings.empty() && links.rings.size() <= 8);
  for (std::vector<int> ring : links.rings) {
    std::ranges::sort(ring);
    ASSERT_EQ(ring, everyone);
  }
  ASSERT_TRUE(links.trees.size() == 2 || (links.trees.empty() && links.fully_linked));
  for (const std::vector<int>& parents : links.trees) {
    ASSERT_EQ(std::ssize(parents), seats);
    EXPECT_EQ(std::ranges::count(parents, -1), 1);
    EXPECT_LT(depth_of(parents), seats);
    for (const int seat : everyone) EXPECT_LE(std::ranges::count(parents, seat), 3);
  }
  EXPECT_GT(links.latency_us, 0);
  EXPECT_GT(links.link_gbps, 0);
  EXPECT_GE(links.rank_gbps, links.link_gbps * static_cast<double>(links.rings.size()));
  EXPECT_LT(links.rank_gbps, 1e6);
}

/// Every ring has `per_ring` links of that kind, and every tree `per_tree`.
inline void expect_counts(const NodeLinks& links, const PairTest& counts, int per_ring,
                          int per_tree) {
  for (const std::vector<int>& ring : links.rings) EXPECT_EQ(count_in_ring(ring, counts), per_ring);
  for (const std::vector<int>& tree : links.trees) EXPECT_EQ(count_in_tree(tree, counts), per_tree);
}

}  // namespace rf::test
