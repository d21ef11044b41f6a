#include "bootstrap/poll_set.hpp"

#include <gtest/gtest.h>

#include <array>
#include <optional>

namespace rf::test {
namespace {

using namespace std::chrono_literals;
using Keys = std::vector<uint32_t>;

void add(PollSet& set, uint32_t key, const Doorbell& doorbell) {
  Poller wait;
  wait.watch(doorbell.fd(), true);
  set.add(key, wait);
}

TEST(PollSet, ReportsOnlyReadyKeysAndEachOnceUntilItIsAddedAgain) {
  PollSet set;
  const std::array<Doorbell, 10> doorbells;
  for (uint32_t key = 0; key < doorbells.size(); ++key) add(set, key, doorbells[key]);
  doorbells[7].ring();
  doorbells[2].ring();
  set.wake(7);
  EXPECT_EQ(set.take(), (Keys{2, 7}));
  EXPECT_EQ(set.take(), Keys{});
  add(set, 7, doorbells[7]);
  EXPECT_EQ(set.take(), Keys{7});
}

TEST(PollSet, FollowsADescriptorWhoseNumberIsUsedAgain) {
  PollSet set;
  std::optional<Doorbell> doorbell(std::in_place);
  add(set, 1, *doorbell);
  doorbell.emplace();
  add(set, 2, *doorbell);
  doorbell->ring();
  EXPECT_EQ(set.take(), Keys{2});
}

TEST(PollSet, KeepsEachKeysEarliestDeadline) {
  PollSet set;
  const Clock::time_point now = Clock::now();
  EXPECT_TRUE(set.wake_by(1, now + 1h));
  EXPECT_TRUE(set.wake_by(2, now + 2h));
  EXPECT_TRUE(set.wake_by(1, now));
  EXPECT_FALSE(set.wake_by(1, now + 1h));
  EXPECT_EQ(set.take(), Keys{1});
  Poller poller;
  set.watch(poller);
  EXPECT_EQ(poller.deadline(), now + 2h);
}

}  // namespace
}  // namespace rf::test
