#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "base/error.hpp"
#include "schedule/picker.hpp"
#include "schedule/placements.hpp"
#include "schedule/proof.hpp"

namespace rf::test {
namespace {

using Pairs = std::set<std::pair<int, int>>;

Pairs pairs_used(const Plan& plan) {
  Pairs pairs;
  for (int rank = 0; rank < plan.placement.ranks; ++rank) {
    for (const Step& step : plan.schedules[rank].steps) {
      for (const Ref& target : step.targets) {
        if (is_send(target)) pairs.emplace(rank, target.peer);
      }
    }
  }
  return pairs;
}

/// The ranks of each node are added first, in rank order.
void expect_rank_order(const Placement& placement, const Formula& formula) {
  for (const Placement::Node& node : placement.nodes) {
    const auto found = std::ranges::search(formula, node.ranks).begin();
    ASSERT_NE(found, formula.end());
    EXPECT_TRUE(node.ranks.size() == 1 || *(found - 1) == kOpen);
  }
}

void prove_shapes(const Placement& placement, const std::vector<Shape>& shapes, Effort effort) {
  Formula direct;
  for (const Shape& shape : shapes) {
    SCOPED_TRACE(describe(placement, shape));
    Formula formula;
    ASSERT_NO_THROW(formula = prove(Plan(placement, shape), effort));
    if (shape.algorithm != rfAlgoDirect || !reduces(shape.collective)) continue;
    if (direct.empty()) expect_rank_order(placement, direct = formula);
    ASSERT_EQ(formula, direct) << "direct reductions differ in their bits";
  }
}

void prove_all(const Placement& placement, Effort effort = Effort::Steady) {
  prove_shapes(placement, all_shapes(placement), effort);
}

TEST(OneNode, EveryScheduleIsRightFor1To64Ranks) {
  for (int ranks = 1; ranks <= kMaxNodeRanks && !HasFailure(); ++ranks) {
    prove_all(place({ranks}), ranks <= 9 ? Effort::Every : Effort::Steady);
  }
}

TEST(OneNode, EveryScheduleIsRightOnGivenRingsAndTrees) {
  for (const int ranks : {1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 64}) {
    prove_all(place({ranks}, Wiring::Rings));
    prove_all(place({ranks}, Wiring::Trees));
  }
}

TEST(AcrossNodes, EveryScheduleIsRightFor2To64NodesOfOneRank) {
  for (int nodes = 2; nodes <= 64 && !HasFailure(); ++nodes) {
    prove_all(place(nodes_of(nodes, 1)), nodes <= 9 ? Effort::Every : Effort::Steady);
  }
}

TEST(AcrossNodes, EveryScheduleIsRightOnSmallClustersOfEveryWiring) {
  const std::vector<std::vector<int>> clusters{
      {2, 2}, {3, 1},    {1, 3},    {2, 3},    {3, 3},       {4, 4},         {8, 8},
      {9, 2}, {1, 2, 1}, {2, 2, 2}, {3, 4, 5}, {4, 1, 4, 2}, {2, 2, 2, 2, 2}};
  for (const std::vector<int>& sizes : clusters) {
    for (const Wiring wiring : {Wiring::Full, Wiring::Rings, Wiring::Trees, Wiring::Varied}) {
      prove_all(place(sizes, wiring, wiring != Wiring::Full), Effort::Every);
    }
  }
}

TEST(AcrossNodes, EveryScheduleIsRightOnRandomUnevenClusters) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 48 && !HasFailure(); ++trial) {
    const unsigned fewest = 1 + (random() % 8);
    std::vector<int> sizes(2 + (random() % 7));
    for (int& size : sizes) size = static_cast<int>(fewest + (random() % 4));
    prove_all(place(sizes, static_cast<Wiring>(trial % 4), true));
  }
}

/// Some nodes reach their ranks' buffers one way, some the other, and some not at all.
void prove_with_mixed_reach(const Placement& placement) {
  constexpr std::array kReaches{Reach::Push, Reach::Pull, Reach::Staged};
  for (const Shape& staged : all_shapes(placement)) {
    for (size_t first = 0; first < 2; ++first) {
      SCOPED_TRACE(describe(placement, staged));
      Plan plan(placement, staged);
      for (size_t node = 0; node < placement.nodes.size(); ++node) {
        Shape shape = staged;
        shape.reach = kReaches.at((first + node) % kReaches.size());
        for (const int rank : placement.nodes[node].ranks) {
          plan.schedules[rank] = build_schedule(placement, shape, rank);
        }
      }
      plan.shape.reach = Reach::Push;
      Formula formula;
      ASSERT_NO_THROW(formula = prove(plan));
      ASSERT_EQ(formula, prove(Plan(placement, staged), Effort::Short));
    }
  }
}

TEST(AcrossNodes, EachNodeMayUseItsRanksBuffersWithTheSameBits) {
  for (const std::vector<int>& sizes :
       {std::vector{2, 2}, {3, 1}, {8, 8}, {3, 4, 5}, {4, 1, 4, 2}}) {
    for (const Wiring wiring : {Wiring::Full, Wiring::Rings, Wiring::Trees}) {
      prove_with_mixed_reach(place(sizes, wiring, wiring != Wiring::Full));
    }
  }
}

TEST(AcrossNodes, AnAllReduceByPushSendsNoMessageInsideAFullyLinkedNode) {
  const Placement placement = place({4, 4});
  for (const auto& [from, to] :
       pairs_used(Plan(placement, {.algorithm = rfAlgoRing, .reach = Reach::Push}))) {
    EXPECT_NE(from / 4, to / 4);
  }
}

TEST(AcrossNodes, BothEndsOfAMessageAgreeOnWhetherItIsAResult) {
  for (const std::vector<int>& sizes :
       {std::vector{1, 1, 1, 1, 1}, {3, 1}, {3, 4, 5}, {4, 1, 4, 2}}) {
    const Placement placement = place(sizes, Wiring::Varied, true);
    for (const Shape& shape : all_shapes(placement)) {
      if (!spreads_results(shape.collective)) continue;
      const Plan plan(placement, shape);
      const Wires wires(plan);
      for (const std::vector<Wires::Stop>& stops : wires.stops) {
        for (const Wires::Stop& stop : stops) {
          for (uint32_t end = stop.receives; end < stop.sends; ++end) {
            const Wires::Message& message = wires.messages[wires.ends[end]];
            const bool result = holds_results(*stop.step, false);
            ASSERT_EQ(holds_results(*message.step, true), result) << describe(placement, shape);
            const auto keeps = [&](const Ref& ref) {
              return ref.place == Place::Output && ref.chunk == message.target->chunk;
            };
            ASSERT_TRUE(!result || (std::ranges::any_of(stop.step->targets, keeps) &&
                                    std::ranges::any_of(message.step->targets, keeps)));
          }
        }
      }
    }
  }
}

TEST(AcrossNodes, AFewRanksOnNodesOfTheirOwnTakeShortCallsInOneHop) {
  for (int ranks = 2; ranks <= 5; ++ranks) {
    const Placement placement = place(nodes_of(ranks, 1));
    for (const Shape& any : all_shapes(placement)) {
      if (!has_algorithms(any.collective)) continue;
      Shape shape = Picker(placement, rfAlgoAuto, false).pick(any.collective, 64);
      shape.root = any.root;
      ASSERT_EQ(shape.eager, ranks <= 4);
      ASSERT_NO_THROW(prove(Plan(placement, shape))) << describe(placement, shape);
      for (const auto& [from, to] : pairs_used(Plan(placement, shape))) {
        ASSERT_EQ(std::ranges::count(neighbours(placement, from), to), 1);
      }
    }
    EXPECT_FALSE(Picker(placement, rfAlgoAuto, true).pick(Collective::AllReduce, 64).eager);
  }
}

TEST(AcrossNodes, EveryScheduleIsRightWithTheLargestNodes) {
  prove_all(place({64, 1, 64, 3}));
  prove_all(place({64, 64}, Wiring::Varied, true));
}

TEST(AtScale, EveryScheduleIsRightFor257Ranks) {
  std::vector<int> sizes = nodes_of(36, 7);
  sizes.push_back(5);
  prove_all(place(sizes, Wiring::Full, true));
}

TEST(AtScale, EveryScheduleIsRightFor1024Ranks) {
  prove_all(place(nodes_of(128, 8)), Effort::Short);
}

TEST(AtScale, TreesAreRightFor1000Nodes) {
  const Placement placement = place(nodes_of(1000, 1));
  prove_shapes(placement,
               {{.collective = Collective::AllReduce, .algorithm = rfAlgoTree},
                {.collective = Collective::AllReduce, .algorithm = rfAlgoDirect},
                {.collective = Collective::Broadcast, .algorithm = rfAlgoTree, .root = 998},
                {.collective = Collective::Reduce, .algorithm = rfAlgoDirect, .root = 2},
                {.collective = Collective::Barrier}},
               Effort::Steady);
}

TEST(Links, RingsAndTreesUseOnlyThoseThatTheNodeGives) {
  const Placement placement = place({8}, Wiring::Trees);
  const NodeLinks& links = placement.nodes.front().links;
  for (const Shape& shape : all_shapes(placement)) {
    if (shape.algorithm == rfAlgoDirect) continue;
    const std::vector<int>& ring = links.rings[shape.variant];
    for (const auto& [from, to] : pairs_used(Plan(placement, shape))) {
      const auto joins = [&, from = from, to = to](const std::vector<int>& parents) {
        return parents[from] == to || parents[to] == from;
      };
      const bool follows = ring[(std::ranges::find(ring, from) - ring.begin() + 1) % 8] == to;
      EXPECT_TRUE(shape.algorithm == rfAlgoRing ? follows : std::ranges::any_of(links.trees, joins))
          << describe(placement, shape);
    }
  }
}

TEST(Links, ARingAcrossNodesStaysOnTheRingOfASparseNode) {
  const Placement placement = place({6, 6, 6}, Wiring::Rings);
  const std::vector<int>& ring = placement.nodes.front().links.rings.front();
  const auto place_of = [&](int rank) { return std::ranges::find(ring, rank) - ring.begin(); };
  for (const Shape& shape : all_shapes(placement)) {
    if (shape.algorithm != rfAlgoRing) continue;
    for (const auto& [from, to] : pairs_used(Plan(placement, shape))) {
      if (from >= 6 || to >= 6) continue;
      const auto hops = (place_of(from) - place_of(to) + 6) % 6;
      EXPECT_TRUE(hops == 1 || hops == 5) << describe(placement, shape);
    }
  }
}

TEST(Neighbours, AreTheNodeAndExactlyThePeersThatSchedulesName) {
  for (const Placement& placement :
       {place({5}), place({1, 1}), place({3, 1}), place(nodes_of(9, 1)), place({3, 3, 3}),
        place({9, 8, 10, 8, 8}, Wiring::Full, true), place({4, 5, 3, 6}, Wiring::Varied, true)}) {
    std::vector<std::set<int>> named(placement.ranks);
    for (const Shape& shape : all_shapes(placement)) {
      for (const auto& [from, to] : pairs_used(Plan(placement, shape))) {
        named[from].insert(to);
        named[to].insert(from);
      }
    }
    for (const Placement::Node& node : placement.nodes) {
      for (const int rank : node.ranks) {
        named[rank].insert(node.ranks.begin(), node.ranks.end());
        named[rank].erase(rank);
        EXPECT_EQ(neighbours(placement, rank), std::vector(named[rank].begin(), named[rank].end()));
      }
    }
  }
}

TEST(Neighbours, OnOtherNodesAreFewAtAnyScale) {
  for (const int size : {1, 2, 7, 8, 64}) {
    const Placement placement = place(nodes_of(kMaxRanks / size, size));
    for (int rank = 0; rank < placement.ranks; rank += 4099) {
      const std::vector<int> peers = neighbours(placement, rank);
      EXPECT_LE(peers.size() - (size - 1), 8U);
      for (const int peer : {peers.front(), peers.back()}) {
        EXPECT_TRUE(std::ranges::binary_search(neighbours(placement, peer), rank));
      }
    }
  }
}

TEST(BuildSchedule, RefusesAShapeThatDoesNotExist) {
  const Placement one = place({4});
  const Placement two = place({2, 2});
  EXPECT_THROW(build_schedule(one, {.collective = Collective::AlltoAllv}, 0), Error);
  EXPECT_THROW(build_schedule(two, {.collective = Collective::Gather}, 0), Error);
  EXPECT_THROW(build_schedule(one, {}, 4), Error);
  EXPECT_THROW(build_schedule(one, {}, -1), Error);
  EXPECT_THROW(build_schedule(one, {.collective = Collective::Reduce, .root = 4}, 0), Error);
  EXPECT_THROW(build_schedule(one, {.algorithm = rfAlgoAuto}, 0), Error);
  EXPECT_THROW(build_schedule(one, {.algorithm = rfAlgoRing, .variant = 1}, 0), Error);
  EXPECT_THROW(build_schedule(one, {.algorithm = rfAlgoRing, .reach = Reach::Push}, 0), Error);
}

}  // namespace
}  // namespace rf::test
