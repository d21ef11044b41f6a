// The bytes that schedules move, the model of their time, and the picker.
#include "schedule/cost.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "schedule/picker.hpp"
#include "schedule/placements.hpp"
#include "schedule/proof.hpp"
#include "schedule/traffic.hpp"

namespace rf::test {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;
constexpr double kSlack = 1e-9;

double total(const std::vector<double>& shares) {
  return std::reduce(shares.begin(), shares.end());
}

TEST(Bytes, RingAndDirectAllReduceSendTwiceTheOthersShare) {
  for (uint32_t ranks = 2; ranks <= kMaxNodeRanks; ++ranks) {
    const Placement placement = place({static_cast<int>(ranks)});
    for (const rfAlgorithm_t algorithm : {rfAlgoRing, rfAlgoDirect}) {
      for (const Schedule& schedule : Plan(placement, {.algorithm = algorithm}).schedules) {
        uint32_t sent = 0;
        for (const Step& step : schedule.steps)
          sent += std::ranges::count_if(step.targets, is_send);
        ASSERT_EQ(schedule.chunks, ranks);
        ASSERT_EQ(sent, 2 * (ranks - 1));
      }
    }
  }
}

TEST(Bytes, PushLoadsEachLinkAsStagedDoes) {
  for (const int ranks : {2, 3, 8}) {
    const Placement placement = place({ranks});
    for (Shape shape : all_shapes(placement)) {
      if (shape.reach != Reach::Push) continue;
      const Traffic push = count_traffic(placement, shape);
      shape.reach = Reach::Staged;
      EXPECT_TRUE(std::ranges::equal(push.pairs, count_traffic(placement, shape).pairs,
                                     [](const Traffic::Pair& a, const Traffic::Pair& b) {
                                       return a.from == b.from && a.to == b.to &&
                                              a.share == b.share;
                                     }))
          << describe(placement, shape);
    }
  }
}

TEST(Bytes, TheRootOfADirectCallMovesTheMessageOnce) {
  for (const Collective collective : {Collective::Broadcast, Collective::Reduce}) {
    EXPECT_NEAR(count_traffic(place({8}), {.collective = collective, .root = 3}).load.rank, 1,
                kSlack);
  }
}

TEST(Bytes, NoRankOfADoubleTreeSendsMoreThanTwiceTheMessage) {
  for (int ranks = 2; ranks <= kMaxNodeRanks; ++ranks) {
    EXPECT_LE(count_traffic(place({ranks}), {.algorithm = rfAlgoTree}).load.rank, 2);
  }
}

TEST(Bytes, AChunkEntersEachNodeOnce) {
  for (const Placement& placement : {place({1, 1}), place({3, 1}), place({8, 8, 8}),
                                     place({4, 2, 5, 3, 2}, Wiring::Varied, true)}) {
    const auto others = static_cast<double>(placement.nodes.size() - 1);
    for (const Shape& shape : all_shapes(placement)) {
      const Collective collective = shape.collective;
      // Those go by way of the top of the tree.
      const bool detour =
          collective == Collective::Reduce || collective == Collective::ReduceScatter;
      if (collective == Collective::Barrier || (detour && shape.algorithm == rfAlgoDirect))
        continue;
      double chunks = has_root(collective) ? 1 : placement.ranks;
      if (collective == Collective::AllReduce) chunks = 2;
      EXPECT_NEAR(total(count_traffic(placement, shape).node_sends), chunks * others, kSlack)
          << describe(placement, shape);
    }
  }
}

TEST(Bytes, EveryRankOfEvenNodesTakesPartInTheCrossing) {
  const Placement placement = place(nodes_of(4, 8));
  for (const rfAlgorithm_t algorithm : {rfAlgoRing, rfAlgoTree, rfAlgoDirect}) {
    std::set<int> senders;
    for (const Traffic::Pair& pair : count_traffic(placement, {.algorithm = algorithm}).pairs) {
      if (pair.from / 8 != pair.to / 8) senders.insert(pair.from);
    }
    EXPECT_EQ(senders.size(), 32U);
  }
}

TEST(Bytes, AccumulatorsCountAsWiderThanElements) {
  // Node 0 sends its fp32 sum of bf16 elements, and gets the bf16 result.
  EXPECT_EQ(count_traffic(place({2, 2}), {}, wide_ratio(rfBfloat16)).node_sends,
            (std::vector<double>{2, 1}));
}

TEST(Model, CountsTheHopsOfTheLongestChain) {
  const Placement node = place({7});
  EXPECT_EQ(count_traffic(node, {.algorithm = rfAlgoRing}).load.node_hops, 12);
  EXPECT_EQ(count_traffic(node, {.algorithm = rfAlgoTree}).load.node_hops, 4);
  EXPECT_EQ(count_traffic(node, {}).load.node_hops, 2);
  EXPECT_EQ(count_traffic(node, {.eager = true}).load.node_hops, 1);
  const Load pair = count_traffic(place({1, 1}), {.algorithm = rfAlgoRing}).load;
  EXPECT_EQ(pair.network_hops, 2);
  // 2 hops of 10 us, and 12.5 MB each way at 12.5 GB/s.
  EXPECT_DOUBLE_EQ(modelled_us(Speeds(place({1, 1})), pair, 12'500'000), 1020);
}

TEST(Model, NoScheduleBeatsTheLimitAndLongRingsReachIt) {
  for (const Placement& placement : {place({6}, Wiring::Rings), place(nodes_of(5, 4))}) {
    for (const Shape& shape : all_shapes(placement)) {
      const double limit = limit_us(placement, shape.collective, kGiB);
      const double time =
          modelled_us(Speeds(placement), count_traffic(placement, shape).load, kGiB);
      EXPECT_GE(time, limit * (1 - kSlack)) << describe(placement, shape);
      if (shape.algorithm == rfAlgoRing) {
        EXPECT_LT(time, limit * 1.01) << describe(placement, shape);
      }
    }
  }
}

TEST(Picker, StaysCloseToTheBestOfTheRealSchedules) {
  for (const Placement& placement :
       {place({4}, Wiring::Rings), place({8}, Wiring::Trees), place({16}, Wiring::Rings),
        place({1, 1}), place({3, 1}), place({8, 8}), place(nodes_of(3, 4)), place(nodes_of(4, 8)),
        place(nodes_of(8, 8), Wiring::Rings), place(nodes_of(16, 8)), place(nodes_of(100, 1))}) {
    const Picker picker(placement, rfAlgoAuto, false);
    const Speeds speeds(placement);
    for (const Collective collective : {Collective::AllReduce, Collective::Broadcast,
                                        Collective::Reduce, Collective::AllGather}) {
      const Load ring = count_traffic(placement, {collective, rfAlgoRing}).load;
      const Load tree = count_traffic(placement, {collective, rfAlgoTree}).load;
      for (uint64_t bytes = 1; bytes <= kGiB; bytes *= 2) {
        const Shape shape = picker.pick(collective, bytes);
        if (shape.eager) {
          EXPECT_LE(
              modelled_us(speeds, count_traffic(placement, shape).load, bytes),
              1.25 * std::min(modelled_us(speeds, ring, bytes), modelled_us(speeds, tree, bytes)));
          continue;
        }
        ASSERT_NE(shape.algorithm, rfAlgoDirect);
        const double ratio = modelled_us(speeds, ring, bytes) / modelled_us(speeds, tree, bytes);
        // The picker doesn't know the root, on which the height of a tree depends.
        const double most = has_root(collective) ? 1.6 : 1.25;
        EXPECT_LE(shape.algorithm == rfAlgoRing ? ratio : 1 / ratio, most)
            << describe(placement, shape) << ", " << bytes << " bytes";
      }
    }
  }
}

TEST(Picker, TakesDirectOnAFullyLinkedNodeAndEagerOnlyForSmallCalls) {
  const Picker eight(place({8}), rfAlgoAuto, false);
  for (const uint64_t bytes :
       {uint64_t{0}, uint64_t{8}, uint64_t{4096}, uint64_t{4097}, UINT64_MAX}) {
    EXPECT_EQ(eight.pick(Collective::AllReduce, bytes), (Shape{.eager = bytes <= 4096}));
    EXPECT_EQ(eight.pick(Collective::AllGather, bytes), (Shape{Collective::AllGather}));
  }
  const Picker two(place({2}), rfAlgoAuto, false);
  EXPECT_TRUE(two.pick(Collective::AllReduce, 65536).eager);
  EXPECT_FALSE(two.pick(Collective::AllReduce, kGiB).eager);
}

TEST(Picker, TakesATreeForSmallCallsAndARingForLargeOnesAcrossNodes) {
  const Picker picker(place(nodes_of(16, 8)), rfAlgoAuto, false);
  EXPECT_EQ(picker.pick(Collective::AllReduce, 8).algorithm, rfAlgoTree);
  EXPECT_EQ(picker.pick(Collective::AllReduce, kGiB).algorithm, rfAlgoRing);
}

TEST(Picker, ObeysAForcedAlgorithmExceptInReproducibleReductions) {
  const Placement placement = place({4});
  const Picker forced(placement, rfAlgoTree, false);
  EXPECT_EQ(forced.pick(Collective::AllReduce, 8), (Shape{.algorithm = rfAlgoTree}));
  EXPECT_EQ(forced.pick(Collective::AlltoAll, 8).algorithm, rfAlgoDirect);
  const Picker reproducible(place({4, 4}), rfAlgoRing, true);
  EXPECT_EQ(reproducible.pick(Collective::ReduceScatter, 8).algorithm, rfAlgoDirect);
  EXPECT_EQ(reproducible.pick(Collective::AllReduce, 8), Shape{});
  EXPECT_EQ(reproducible.pick(Collective::Broadcast, 8).algorithm, rfAlgoRing);
}

}  // namespace
}  // namespace rf::test
