// With `blocking = 0`, no call waits for a peer.
#include <array>

#include "compat/fixture.hpp"

namespace nccl {
namespace {

const Config kNonBlocking{.blocking = 0};

/// One thread drives both ranks, which it couldn't if a call waited.
std::array<Comm, 2> non_blocking_pair() {
  std::array ids{new_id(), new_id()};
  std::array<Comm, 2> comms{};
  for (int rank = 0; rank < 2; ++rank) {
    EXPECT_EQ(ncclCommInitRankScalable(&comms[rank], 2, rank, 2, ids.data(), &kNonBlocking),
              kInProgress);
  }
  for (Comm comm : comms) EXPECT_OK(settled_state(comm));
  return comms;
}

int state_now(Comm comm) {
  int state = -1;
  EXPECT_OK(ncclCommGetAsyncError(comm, &state));
  return state;
}

TEST_F(DropIn, ANonBlockingSplitIsPolledOnItsParent) {
  const std::array comms = non_blocking_pair();
  for (const Config* given : {&kNonBlocking, static_cast<const Config*>(nullptr)}) {
    std::array<Comm, 2> children{};
    EXPECT_EQ(ncclCommSplit(comms[0], 0, 1, children.data(), given), kInProgress);
    EXPECT_EQ(state_now(comms[0]), kInProgress);
    EXPECT_EQ(ncclCommSplit(comms[1], 0, 0, &children[1], given), kInProgress);
    on_threads(2, [&](int rank) {
      EXPECT_OK(settled_state(comms[rank]));
      int position = -1;
      EXPECT_OK(ncclCommUserRank(children[rank], &position));
      EXPECT_EQ(position, 1 - rank);
      EXPECT_EQ(sum_of(rank + 1, children[rank]), 3);
      EXPECT_OK(ncclCommDestroy(children[rank]));
    });
  }
  for (Comm comm : comms) EXPECT_OK(ncclCommDestroy(comm));
}

TEST_F(DropIn, ARankWithoutAColourSplitsWithoutBlockingToo) {
  const std::array comms = non_blocking_pair();
  std::array<Comm, 2> children{comms};
  EXPECT_EQ(ncclCommSplit(comms[0], -1, 0, children.data(), nullptr), kInProgress);
  EXPECT_EQ(ncclCommSplit(comms[1], 3, 0, &children[1], nullptr), kInProgress);
  for (Comm comm : comms) EXPECT_OK(settled_state(comm));
  EXPECT_EQ(children[0], nullptr);
  EXPECT_EQ(sum_of(5, children[1]), 5);
  for (Comm comm : {children[1], comms[0], comms[1]}) EXPECT_OK(ncclCommDestroy(comm));
}

TEST_F(DropIn, ANonBlockingFinalizeIsPolledOrLeftToDestroy) {
  const std::array comms = non_blocking_pair();
  for (Comm comm : comms) EXPECT_EQ(ncclCommFinalize(comm), kInProgress);
  EXPECT_OK(settled_state(comms[0]));
  for (Comm comm : comms) EXPECT_OK(ncclCommDestroy(comm));
}

TEST_F(DropIn, AGroupOfNonBlockingCreationsEndsInProgress) {
  const Id id = new_id();
  std::array<Comm, 2> comms{};
  for (int rank = 0; rank < 2; ++rank) {
    EXPECT_OK(ncclGroupStart());
    EXPECT_EQ(ncclCommInitRankConfig(&comms[rank], 2, id, rank, &kNonBlocking), kInProgress);
  }
  EXPECT_OK(ncclGroupEnd());
  EXPECT_EQ(ncclGroupEnd(), kInProgress);
  EXPECT_TRUE(gives(kInvalidUsage, ncclGroupEnd(), "GroupStart"));
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ncclGroupEnd());
  for (Comm comm : comms) EXPECT_OK(settled_state(comm));
  for (Comm comm : comms) EXPECT_OK(ncclCommDestroy(comm));
}

TEST_F(DropIn, ScalableCreationNeedsAnId) {
  Id id{};
  Comm comm = nullptr;
  EXPECT_TRUE(gives(kInvalidArgument, ncclCommInitRankScalable(&comm, 1, 0, 0, &id, nullptr),
                    "at least one id"));
}

}  // namespace
}  // namespace nccl
