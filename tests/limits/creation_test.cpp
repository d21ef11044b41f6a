// One process that is unlike the others, as a communicator is made or ended.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "limits/processes.hpp"

namespace rf::test {
namespace {

/// Runs `body` in a child, and `meanwhile` here with the child's id. Throws unless both return.
void with_child(const std::function<void()>& body, const std::function<void(pid_t)>& meanwhile) {
  const pid_t child = ::fork();
  if (child < 0) fail_errno("fork");
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      body();
    } catch (const Error& error) {
      std::cerr << error.what() << '\n';
      std::_Exit(1);
    }
    std::_Exit(0);
  }
  meanwhile(child);
  int status = -1;
  ::waitpid(child, &status, 0);
  if (status != 0) fail(rfInternalError, "the child's wait status is {}", status);
}

TEST(Creation, BlamesTheIdsMakerWhenThatRunsOutOfDescriptors) {
  constexpr int kRanks = 6;
  const auto outcomes = in_processes(kRanks + 1, Nodes::One, [](int process) {
    const rfUniqueId id = common_id(process, kRanks);
    if (process == kRanks) {
      leave_descriptors(2);
      announce();
      return await_announcements(1 + kRanks);
    }
    await_announcements(1);
    rfComm_t comm = nullptr;
    const rfResult_t result = rfCommInitRank(&comm, kRanks, id, process);
    announce();
    check(result);
  });
  for (int rank = 0; rank < kRanks; ++rank) {
    EXPECT_TRUE(says(outcomes[rank], {"in the process that made the unique id", "`ulimit -n`"}));
  }
}

TEST(Creation, GivesEveryRankTheBadSettingOfOne) {
  for (const int culprit : {0, 2}) {
    const auto outcomes = in_processes(3, Nodes::One, [&](int rank) {
      const rfUniqueId id = common_id(rank);
      if (rank == culprit) ::setenv("RINGFENCE_KNOBS", "part=0", 1);
      create(id, rank, 3);
    });
    for (int rank = 0; rank < 3; ++rank) {
      EXPECT_EQ(outcomes[rank].code(), rank == culprit ? rfInvalidArgument : rfRemoteError);
      EXPECT_TRUE(says(outcomes[rank], {rank == culprit ? "" : text("rank {} failed", culprit),
                                        "\"part=0\"; use 256 to 67108864 for part"}));
    }
  }
}

TEST(Creation, ThroughTheCallersAllGatherGivesEveryRankTheBadConfigOfOne) {
  const auto outcomes = in_processes(2, Nodes::One, [](int rank) {
    rfComm_t carrier = create(common_id(rank), rank, 2);
    const rfAllGatherFn gather = [](void* context, const void* send, void* recv, size_t bytes) {
      return static_cast<int>(
          rfAllGather(send, recv, bytes, rfInt8, static_cast<rfComm_t>(context), nullptr));
    };
    rfConfig_t config = RF_CONFIG_INITIALIZER;
    config.maxBlocks = rank * 1000;
    rfComm_t comm = nullptr;
    check(rfCommInitAllGather(&comm, 2, rank, gather, carrier, &config));
  });
  EXPECT_TRUE(says(outcomes[0], {"rank 1 failed", "config.maxBlocks is 1000; use 0 to 64"}));
  EXPECT_EQ(outcomes[1].code(), rfInvalidArgument);
}

TEST(Creation, ByAShrinkGivesEveryRankTheReasonOfOneThatCannotListen) {
  const auto outcomes = in_processes(3, Nodes::One, [](int rank) {
    rfComm_t comm = create(common_id(rank), rank, 3);
    check_sum(comm);
    if (rank == 0) return await_announcements(2);
    if (rank == 2) leave_descriptors(1);
    const int excluded = 0;
    rfComm_t smaller = nullptr;
    const rfResult_t result =
        rfCommShrink(comm, &excluded, 1, &smaller, nullptr, RF_SHRINK_DEFAULT);
    announce();
    await_announcements(2);
    check(result);
  });
  EXPECT_TRUE(says(outcomes[1], {"rank 2 failed", "`ulimit -n`"}));
  EXPECT_TRUE(says(outcomes[2], {"`ulimit -n`"}));
}

TEST(Creation, WorksAcrossNodesInAChildWhoseParentUsesTheNetwork) {
  if (!kHaveUcx) GTEST_SKIP() << "this build has no UCX";
  const auto outcomes = in_processes(2, Nodes::Several, [](int rank) {
    rfComm_t comm = create(common_id(rank), rank, 2);
    const auto as_child = [&] {
      rfComm_t own = create(common_id(rank, 0, 1), rank, 2);
      check_sum(own);
      check(rfCommDestroy(own));
    };
    with_child(as_child, [&](pid_t) { check_sum(comm); });
    check_sum(comm);
    check(rfCommDestroy(comm));
  });
  for (const Error& outcome : outcomes) EXPECT_TRUE(succeeded(outcome));
}

TEST(Overlap, NearlyInPlaceIsRefusedWithBothOffsets) {
  const auto outcomes = in_processes(2, Nodes::One, [](int rank) {
    rfComm_t comm = create(common_id(rank), rank, 2);
    std::vector<int> data(200);
    check(rfAllGather(&data[rank == 0 ? 0 : 99], data.data(), 100, rfInt32, comm, nullptr));
  });
  EXPECT_TRUE(says(outcomes[1], {"sendbuff at offset 400 of recvbuff", "it is at offset 396"}));
}

TEST(Destroy, DoesNotWaitOutAPeerOnAnotherNodeThatStoppedAfterItsLastCall) {
  if (!kHaveUcx) GTEST_SKIP() << "this build has no UCX";
  const auto outcomes = in_processes(1, Nodes::Several, [](int) {
    const auto peer = [] {
      rfComm_t comm = create(common_id(1), 1, 2);
      int value = 0;
      check(rfRecv(&value, 1, rfInt32, 0, comm, nullptr));
      (void)std::raise(SIGSTOP);
      check(rfCommDestroy(comm));
      if (value != 7) fail(rfInternalError, "it received {}", value);
    };
    with_child(peer, [](pid_t child) {
      rfComm_t comm = create(common_id(0), 0, 2);
      const int value = 7;
      check(rfSend(&value, 1, rfInt32, 1, comm, nullptr));
      ::waitpid(child, nullptr, WUNTRACED);
      check(rfCommFinalize(comm));
      check(rfCommDestroy(comm));
      ::kill(child, SIGCONT);
    });
  });
  EXPECT_TRUE(succeeded(outcomes[0]));
}

}  // namespace
}  // namespace rf::test
