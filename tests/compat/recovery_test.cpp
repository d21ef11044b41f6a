// Failure and recovery through the drop-in.
#include "compat/fixture.hpp"

namespace nccl {
namespace {

int try_sum(Comm comm) {
  int value = 1;
  return ncclAllReduce(&value, &value, 1, kInt32, kSum, comm, nullptr);
}

/// The last rank aborts, and the others run `body` once a call has failed for that.
void after_a_loss(int ranks, const std::function<void(int, Comm)>& body) {
  const Id id = new_id();
  on_threads(ranks, [&](int rank) {
    Comm comm = nullptr;
    EXPECT_OK(ncclCommInitRank(&comm, ranks, id, rank));
    EXPECT_EQ(sum_of(1, comm), ranks);
    if (rank != ranks - 1) {
      EXPECT_TRUE(gives(kRemoteError, try_sum(comm), "aborted"));
      body(rank, comm);
    }
    EXPECT_OK(ncclCommAbort(comm));
  });
}

TEST_F(DropIn, TheFirstFatalErrorIsPrintedOnceUnasked) {
  const auto lose_a_rank = [] {
    after_a_loss(2, [](int, Comm comm) { EXPECT_EQ(try_sum(comm), kRemoteError); });
    std::_Exit(0);
  };
  EXPECT_EXIT(lose_a_rank(), testing::ExitedWithCode(0), "^ringfence: rank 0: rank 1 aborted\n$");
}

TEST_F(DropIn, AShrinkThatAbortsLeavesTheParentsErrorBehind) {
  after_a_loss(3, [](int, Comm comm) {
    int lost = 2;
    Comm rest = nullptr;
    EXPECT_OK(ncclCommShrink(comm, &lost, 1, &rest, nullptr, kShrinkAbort));
    EXPECT_EQ(settled_state(comm), kSuccess);
    EXPECT_EQ(sum_of(1, rest), 2);
    EXPECT_OK(ncclCommDestroy(rest));
  });
}

TEST_F(DropIn, ARevokedCommunicatorReportsSuccessRefusesCallsAndSplits) {
  on_ranks(2, [](int rank, Comm comm) {
    EXPECT_OK(ncclCommRevoke(comm, 0));
    EXPECT_EQ(settled_state(comm), kSuccess);
    EXPECT_NE(try_sum(comm), kSuccess);
    EXPECT_TRUE(gives(kInvalidArgument, ncclCommRevoke(comm, 0), "already"));
    EXPECT_TRUE(gives(kInvalidArgument, ncclCommFinalize(comm), "revoked"));
    Comm child = nullptr;
    EXPECT_OK(ncclCommSplit(comm, 0, rank, &child, nullptr));
    EXPECT_EQ(sum_of(1, child), 2);
    EXPECT_OK(ncclCommDestroy(child));
  });
}

TEST_F(DropIn, ANewRankJoinsByTheIdThatOneOldRankMade) {
  const auto use = [](Comm grown, int wanted) {
    int rank = -1;
    EXPECT_OK(ncclCommUserRank(grown, &rank));
    EXPECT_EQ(rank, wanted);
    EXPECT_EQ(sum_of(rank, grown), 3);
    EXPECT_OK(ncclCommDestroy(grown));
  };
  on_ranks(2, [&](int rank, Comm comm) {
    Id id{};
    std::jthread newcomer;
    if (rank == 0) {
      EXPECT_OK(ncclCommGetUniqueId(comm, &id));
      newcomer = std::jthread([&] {
        Comm joined = nullptr;
        EXPECT_OK(ncclCommGrow(nullptr, 3, &id, 2, &joined, nullptr));
        use(joined, 2);
      });
    }
    Comm grown = nullptr;
    EXPECT_OK(ncclCommGrow(comm, 3, rank == 0 ? &id : nullptr, -1, &grown, nullptr));
    use(grown, rank);
  });
}

TEST_F(DropIn, MemStatsShowASuspension) {
  on_ranks(2, [](int, Comm comm) {
    const auto suspended = [&] {
      uint64_t value = 7;
      EXPECT_OK(ncclCommMemStats(comm, kStatSuspended, &value));
      return value;
    };
    EXPECT_OK(ncclCommSuspend(comm, 0));
    EXPECT_EQ(suspended(), 0U);
    EXPECT_OK(ncclCommSuspend(comm, kSuspendMem));
    EXPECT_EQ(suspended(), 1U);
    EXPECT_OK(ncclCommResume(comm));
    EXPECT_EQ(suspended(), 0U);
    EXPECT_EQ(sum_of(1, comm), 2);
    uint64_t value = 0;
    EXPECT_TRUE(gives(kInvalidArgument, ncclCommMemStats(comm, 4, &value), "stat"));
  });
}

}  // namespace
}  // namespace nccl
