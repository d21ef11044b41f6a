// The tree that an all-gather's result goes down, and members that drop out of it.
#include "bootstrap/gathering.hpp"

#include <algorithm>

#include "bootstrap/hosts.hpp"
#include "bootstrap/meshes.hpp"

namespace rf::test {
namespace {

/// Ranks 9 to 11 are below rank 1, which the test plays: it has brought its value.
class BelowRankOne : public testing::Test {
 protected:
  using Step = Gathering::Step;
  static constexpr int kRanks = 12;

  BelowRankOne() {
    for (int rank = 0; rank < kRanks; ++rank) ranks_.push_back(hosts_.start(rank));
    say(Writer().put(Gathering::Key{}).put(Step::Value).put_list(value(1)).take());
  }

  /// Three batches in all.
  static Bytes value(int rank) { return Bytes(kMaxMessageBytes / 5, static_cast<std::byte>(rank)); }

  void say(Bytes body) { ranks_[1]->send(0, Parcel(Kind::Gather, std::move(body))); }

  /// Rank 1 does `act` once the result begins to reach it, instead of passing that on.
  std::vector<Error> gather(
      const std::function<void()>& act,
      const std::function<double(int)>& seconds = [](int) { return 30; }) {
    return on_threads(kRanks, [&](int rank) {
      if (rank == 1) {
        ASSERT_TRUE(eventually([&] { return !ranks_[1]->collect({}, 0).messages.empty(); }));
        return act();
      }
      const std::vector<int> members = everyone(kRanks);
      const Deadline deadline(seconds(rank));
      const auto values = Gathering(*ranks_[rank], members, {}, deadline).run(value(rank)).value();
      for (const int member : members) EXPECT_TRUE(values.at(member) == value(member));
      EXPECT_FALSE(deadline.seconds() == 30 && deadline.expired());
    });
  }

  static void expect_success(const std::vector<Error>& errors) {
    for (const Error& error : errors) EXPECT_EQ(error.code(), rfSuccess) << error.what();
  }

  Hosts hosts_{kRanks};
  std::vector<std::unique_ptr<Dispatcher>> ranks_;
};

TEST_F(BelowRankOne, GetTheResultWhenItLeavesWithoutPassingItOn) {
  expect_success(gather([&] {
    say(Writer().put(Gathering::Key{}).put(Step::Received).take());
    ranks_[1].reset();
  }));
}

TEST_F(BelowRankOne, GetTheResultWhenItGivesUp) {
  Writer verdict;
  write_error(verdict.put(Gathering::Key{}).put(Step::Verdict), {rfAborted, "it was told to"});
  expect_success(gather([&] { say(verdict.take()); }));
}

TEST_F(BelowRankOne, GetTheResultAtTheirDeadlineWhenItCannotReachThem) {
  expect_success(gather([&] { say(Writer().put(Gathering::Key{}).put(Step::Received).take()); },
                        [](int rank) { return rank > 8 ? 2 : 30; }));
}

TEST_F(BelowRankOne, AreNotBlamedWhenItStops) {
  const auto errors = gather([] {}, [](int rank) { return rank == 0 ? 2 : 30; });
  for (const int rank : {0, 9, 10, 11}) {
    EXPECT_TRUE(is_error(errors[rank], rfTimeout, "rank 1 didn't answer within 2 s"));
  }
  EXPECT_EQ(errors[2].code(), rfSuccess);
}

TEST_F(BelowRankOne, TakeEachBatchOnceWhenTwoRanksSendIt) {
  // Rank 1 passes on the first batch and then leaves.
  Writer batch;
  batch.put(Gathering::Key{}).put(Step::Values).put(uint32_t{0});
  for (int rank = 0; rank < 4; ++rank) batch.put_list(value(rank));
  ranks_[1]->send(9, Parcel(Kind::Gather, batch.take()));
  expect_success(gather([&] { ranks_[1].reset(); }));
}

TEST(Gathering, ReachesEveryLevelOfTheTreeThoughEachRankLeavesAtOnce) {
  constexpr int kRanks = 90;
  Meshes meshes = meet_as_threads(kRanks);
  std::vector<int> members = everyone(kRanks);
  std::ranges::reverse(members);
  std::vector<Bytes> expected;
  for (const int rank : members) expected.push_back(bytes_of(text("{}", rank)));
  all_succeed(kRanks, [&](int rank) {
    EXPECT_EQ(meshes[rank]->all_gather(members, bytes_of(text("{}", rank)), ample()), expected);
    meshes[rank].reset();
  });
}

}  // namespace
}  // namespace rf::test
