// The searches, on machines built in code.
#include <map>
#include <random>

#include "base/error.hpp"
#include "topology/node_plan.hpp"
#include "topology/plan_checks.hpp"

namespace rf::test {
namespace {

using Widths = std::function<double(int, int)>;  // GB/s of a pair's own link, or 0

std::string address(int gpu) { return text("0000:{:02x}:00.0", gpu + 1); }

Machine machine_of(int gpus, const std::function<int(int)>& socket, const Widths& width) {
  Machine machine;
  for (int a = 0; a < gpus; ++a) {
    machine.gpu(address(a)).package = socket(a);
    for (int b = 0; b < a; ++b) {
      if (width(a, b) > 0) machine.set_pairing(address(a), address(b), {1, width(a, b)});
    }
  }
  return machine;
}

int one_socket(int /*gpu*/) { return 0; }
double no_fabric(int /*a*/, int /*b*/) { return 0; }
double full_mesh(int /*a*/, int /*b*/) { return 50; }

/// What the rings carry together, after checking that they overload no link.
double carried(const NodeLinks& links, const Widths& width) {
  std::map<std::pair<int, int>, double> load;
  for (const std::vector<int>& ring : links.rings) {
    for (size_t i = 0; i < ring.size(); ++i) {
      load[{ring[i], ring[(i + 1) % ring.size()]}] += links.link_gbps;
    }
  }
  for (const auto& [pair, gbps] : load) EXPECT_LE(gbps, width(pair.first, pair.second) + 1e-9);
  return links.link_gbps * static_cast<double>(links.rings.size());
}

TEST(Search, RingsFillEveryLinkOfAMesh) {
  // 4 GPUs have no 3 disjoint rings, so their links must be shared. 6 would need 10 rings.
  for (const int gpus : {2, 3, 4, 5, 7, 8, 9}) {
    SCOPED_TRACE(gpus);
    const NodeLinks links = plan_machine(machine_of(gpus, one_socket, full_mesh)).links;
    expect_valid(links, gpus);
    EXPECT_TRUE(links.fully_linked);
    EXPECT_DOUBLE_EQ(carried(links, full_mesh), 50.0 * (gpus - 1));
  }
}

TEST(Search, RingsFillACubeMeshWithLinksOfTwoWidths) {
  // Two fully linked squares, joined corner to corner; each GPU has six lanes of 25 GB/s.
  const Widths width = [](int a, int b) {
    const std::map<int, double> by_difference{{1, 25}, {2, 25}, {3, 50}, {4, 50}};
    return by_difference.contains(a ^ b) ? by_difference.at(a ^ b) : 0;
  };
  const NodeLinks links = plan_machine(machine_of(8, [](int g) { return g / 4; }, width)).links;
  expect_valid(links, 8);
  EXPECT_FALSE(links.fully_linked);
  EXPECT_DOUBLE_EQ(carried(links, width), 150);
  expect_counts(links, [&](int a, int b) { return width(a, b) == 0; }, 0, 0);
}

TEST(Search, IslandsOfFabricAreJoinedThroughSeveralPcieLinksAtOnce) {
  const Widths width = [](int a, int b) { return a % 2 == b % 2 ? 50 : 0; };
  const NodeLinks links = plan_machine(machine_of(8, one_socket, width)).links;
  expect_valid(links, 8);
  EXPECT_EQ(links.rings.size(), 4);  // one for each GPU that leads out of an island
  expect_counts(links, [&](int a, int b) { return width(a, b) == 0; }, 2, 1);
}

TEST(Search, RingsThatWouldShareTheSocketLinkAreNotMultiplied) {
  const Widths width = [](int a, int b) { return a / 4 == b / 4 ? 50 : 0; };
  EXPECT_EQ(plan_machine(machine_of(8, [](int g) { return g / 4; }, width)).links.rings.size(), 1);
}

TEST(Search, NoOrderCrossesSocketsLessOftenOrLeavesTheFabricLess) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    SCOPED_TRACE(trial);
    const int gpus = 3 + (trial % 5);
    std::vector<int> socket(gpus);
    for (int& each : socket) each = static_cast<int>(random() % 3);
    std::vector<double> widths(gpus * gpus);
    for (double& each : widths) each = random() % 3 == 0 ? 50 : 0;
    const Widths width = [&](int a, int b) {
      return widths[(std::max(a, b) * gpus) + std::min(a, b)];
    };
    const PairTest off_fabric = [&](int a, int b) { return width(a, b) == 0; };
    const PairTest crosses = [&](int a, int b) {
      return off_fabric(a, b) && socket[a] != socket[b];
    };
    const auto score = [&](const std::vector<int>& ring) {
      return std::pair(count_in_ring(ring, crosses), count_in_ring(ring, off_fabric));
    };
    std::vector<int> order(gpus);
    std::iota(order.begin(), order.end(), 0);
    auto least = score(order);
    while (std::next_permutation(order.begin() + 1, order.end()))
      least = std::min(least, score(order));

    const NodeLinks links =
        plan_machine(machine_of(gpus, [&](int g) { return socket[g]; }, width)).links;
    expect_valid(links, gpus);
    for (const std::vector<int>& ring : links.rings) EXPECT_EQ(score(ring), least);
    for (const std::vector<int>& tree : links.trees) {
      EXPECT_LE(count_in_tree(tree, crosses), std::max(least.first - 1, 0));
    }
  }
}

TEST(Search, TheLargestNodeEntersEachSocketOnceAndGetsShallowTrees) {
  const NodeLinks links =
      plan_machine(machine_of(64, [](int g) { return g % 4; }, no_fabric)).links;
  expect_valid(links, 64);
  expect_counts(links, [](int a, int b) { return a % 4 != b % 4; }, 4, 3);
  for (const std::vector<int>& tree : links.trees) EXPECT_LE(depth_of(tree), 8);
  EXPECT_NE(links.trees[0], links.trees[1]);
}

TEST(Search, ManyInterleavedIslandsAreEachEnteredOnce) {
  const Widths width = [](int a, int b) { return a % 12 == b % 12 ? 50 : 0; };
  const NodeLinks links = plan_machine(machine_of(24, one_socket, width)).links;
  expect_valid(links, 24);
  expect_counts(links, [&](int a, int b) { return width(a, b) == 0; }, 12, 11);
}

TEST(Search, APairWithoutPeerAccessIsAvoided) {
  Machine machine = machine_of(5, one_socket, no_fabric);
  machine.set_pairing(address(0), address(1), {.peer_access = false});
  const NodeLinks links = plan_machine(machine).links;
  expect_valid(links, 5);
  expect_counts(links, [](int a, int b) { return a + b == 1; }, 0, 0);
}

TEST(Search, RanksThatShareAGpuStayTogether) {
  const NodeLinks links = plan_machine(machine_of(3, one_socket, full_mesh), 11).links;
  expect_valid(links, 11);
  EXPECT_EQ(links.trees.size(), 2);
  expect_counts(links, [](int a, int b) { return a % 3 != b % 3; }, 3, 2);
}

TEST(Search, TheSameMachineGetsTheSamePlan) {
  const Machine machine = machine_of(6, one_socket, full_mesh);
  EXPECT_EQ(plan_machine(machine).links.rings, plan_machine(machine).links.rings);
}

TEST(Search, MoreRanksThanANodeHoldsAreRefused) {
  EXPECT_THAT([] { plan_machine(Machine(), 65); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("65 ranks; use 1 to 64")));
}

}  // namespace
}  // namespace rf::test
