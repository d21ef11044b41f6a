// The search, on machines that are formulas.
#include "tune/search.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <random>

namespace rf::tune {
namespace {

using Cost = std::function<double(const Tuning&, const Point&)>;

class Formula final : public Timer {
 public:
  Formula(Cost cost, unsigned seed) : cost_(std::move(cost)), random_(seed) {}

  Times time(std::span<const Tuning> candidates, std::span<const Point> points,
             bool /*check*/) override {
    Times times;
    for (const Point& point : points) {
      times.emplace_back();
      for (const Tuning& candidate : candidates) {
        std::vector<double> samples(7, cost_(candidate, point));
        // Up to 4% of jitter, and now and then an interruption.
        for (double& sample : samples)
          sample *= random_() % 10 == 0 ? 3 : 1 + (random_() % 100 * 4e-4);
        times.back().push_back(bench::summarize(samples));
      }
    }
    return times;
  }
  void say(const std::string& /*progress*/) override {}

 private:
  Cost cost_;
  std::mt19937 random_;
};

Outcome search_on(const Cost& cost, unsigned seed) {
  Formula machine(cost, seed);
  return search({8, 1, 8}, 1 << 24, machine);
}

rfAlgorithm_t algorithm_at(const Tuning& tuning, const Point& point) {
  for (const Tuning::Rule& rule : tuning.rules) {
    if (rule.covers(point.collective, point.bytes)) return rule.algorithm;
  }
  return rfAlgoDirect;
}

class Seeded : public testing::TestWithParam<unsigned> {};
INSTANTIATE_TEST_SUITE_P(Search, Seeded, testing::Range(0U, 3U));

TEST_P(Seeded, NoiseAloneChangesNothing) {
  const Tuning tuning =
      search_on([](const Tuning&, const Point&) { return 1.0; }, GetParam()).tuning;
  EXPECT_FALSE(tuning.blocks || tuning.packet_limit || tuning.step_bytes);
  EXPECT_TRUE(tuning.rules.empty());
}

TEST_P(Seeded, BadDefaultsAreMendedAndAnAlgorithmStopsShortOfItsCrossover) {
  const Outcome outcome = search_on(
      [](const Tuning& tuning, const Point& point) {
        const double blocks = tuning.blocks == 16U ? 1 : tuning.blocks == 8U ? 2 : 4;
        const bool tree = algorithm_at(tuning, point) == rfAlgoTree;
        return blocks * (!tree ? 1 : point.bytes <= 4096 ? 0.5 : 2);
      },
      GetParam());
  EXPECT_EQ(outcome.tuning.blocks, 16U);
  EXPECT_EQ(algorithm_at(outcome.tuning, {Collective::Reduce, 1}), rfAlgoTree);
  EXPECT_EQ(algorithm_at(outcome.tuning, {Collective::Reduce, 4096}), rfAlgoTree);
  EXPECT_EQ(algorithm_at(outcome.tuning, {Collective::Reduce, 4097}), rfAlgoDirect);
  EXPECT_GT(outcome.mean_gain, 4);
}

TEST_P(Seeded, AGainOnAverageIsGivenUpForALossAtOneSize) {
  // The second point is one that only the last stage times.
  for (const Point& weak : {Point{Collective::AllReduce, 1024}, Point{Collective::Reduce, 512}}) {
    const Cost cost = [&](const Tuning& tuning, const Point& point) {
      const bool there = point.collective == weak.collective && point.bytes == weak.bytes;
      return tuning.blocks != 64U ? 1 : there ? 1.2 : 0.5;
    };
    EXPECT_FALSE(search_on(cost, GetParam()).tuning.blocks);
  }
}

}  // namespace
}  // namespace rf::tune
