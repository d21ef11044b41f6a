// Helper threads that cannot start, or that end with an exception.

#include <sys/prctl.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>
#include <string_view>
#include <thread>

#include "limits/processes.hpp"

namespace {

// That many allocations fail on the thread of that name.
std::atomic<const char*> starved_thread{nullptr};
std::atomic<int> refusals{0};

}  // namespace

[[gnu::noinline]] void* operator new(size_t bytes) {
  if (const char* starved = starved_thread) {
    std::array<char, 16> name{};
    ::prctl(PR_GET_NAME, name.data());
    if (std::string_view(name.data()) == starved && refusals-- > 0) throw std::bad_alloc();
  }
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace rf::test {
namespace {

void starve(const char* thread, int allocations = 1) {
  refusals = allocations;
  starved_thread = thread;
}

/// Throws the communicator's failure, once it has one.
void await_failure(rfComm_t comm) {
  rfResult_t state = rfSuccess;
  while (state == rfSuccess) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    check(rfCommGetAsyncError(comm, &state));
  }
  const std::string message = rfGetLastError(comm);
  check(rfCommAbort(comm));
  throw Error(state, message);
}

/// Rank 1 calls `harm`, and then both `provoke`.
void expect_failure(Nodes nodes, const std::function<void()>& harm,
                    const std::function<void(int, rfComm_t)>& provoke, const std::string& words,
                    bool as_user = false) {
  const auto outcomes = in_processes(2, nodes, [&](int rank) {
    if (as_user) become_user(true);
    rfComm_t comm = create(common_id(rank), rank, 2);
    check_sum(comm);
    announce();
    await_announcements(2);
    if (rank == 1) harm();
    announce();
    await_announcements(4);
    provoke(rank, comm);
    await_failure(comm);
  });
  EXPECT_TRUE(says(outcomes[0], {"rank 1 failed", words}));
  EXPECT_TRUE(says(outcomes[1], {words}));
  EXPECT_EQ(outcomes[1].code(), rfSystemError);
}

void share_memory(int rank, rfComm_t /*comm*/) {
  void* memory = nullptr;
  if (rank == 0) check(rfMemAlloc(&memory, 1 << 20));
}

TEST(HelperThread, OfTheMeshFailsTheCommunicatorWhenItThrows) {
  expect_failure(
      Nodes::One, [] { starve("rf-mesh"); }, share_memory,
      "the thread rf-mesh failed: out of host memory");
}

TEST(HelperThread, OfTheMapperFailsTheCommunicatorWhenItThrows) {
  // The first failure only refuses the buffer.
  expect_failure(
      Nodes::One, [] { starve("rf-mapper", 2); }, share_memory,
      "the thread rf-mapper failed: out of host memory");
}

TEST(HelperThread, OfTheWatchdogFailsTheCommunicatorWhenItThrows) {
  const auto wait_in_vain = [](int rank, rfComm_t comm) {
    if (rank == 1) rfBarrier(comm, nullptr);
  };
  expect_failure(
      Nodes::One, [] { starve("rf-watchdog"); }, wait_in_vain,
      "the thread rf-watchdog failed: out of host memory");
}

TEST(HelperThread, OfTheNetworkFailsTheCommunicatorWhenItThrows) {
  if (!kHaveUcx) GTEST_SKIP() << "this build has no UCX";
  // Long enough to use both streams.
  const auto sum = [](int, rfComm_t comm) {
    std::vector<int> data(1 << 20);
    rfAllReduce(data.data(), data.data(), data.size(), rfInt32, rfSum, comm, nullptr);
  };
  for (const char* thread : {"rf-proxy", "rf-tcp"}) {
    expect_failure(
        Nodes::Several, [&] { starve(thread); }, sum,
        text("the thread {} failed: out of host memory", thread));
  }
}

TEST(HelperThread, OfTheRendezvousFailsEveryRankWhenItThrows) {
  const auto outcomes = in_processes(2, Nodes::One, [](int rank) {
    if (rank == 0) starve("rf-rendezvous");
    create(common_id(rank), rank, 2);
  });
  for (const Error& error : outcomes) {
    EXPECT_TRUE(says(error, {"in the process that made the unique id",
                             "the thread rf-rendezvous failed: out of host memory"}));
  }
}

TEST(HelperThread, OfTheMapperFailsTheCommunicatorWhenItCannotStart) {
  if (!can_change_user()) GTEST_SKIP() << "needs the privilege to change users";
  expect_failure(
      Nodes::One, [] { leave_threads(0); }, share_memory, "starting the thread rf-mapper failed",
      true);
}

TEST(HelperThread, OfANonBlockingCreationFailsEveryRankWhenItCannotStart) {
  if (!can_change_user()) GTEST_SKIP() << "needs the privilege to change users";
  const auto outcomes = in_processes(2, Nodes::One, [](int rank) {
    become_user(true);
    rfConfig_t config = RF_CONFIG_INITIALIZER;
    config.nonBlocking = rank;
    if (rank == 1) leave_threads(0);
    create(common_id(rank), rank, 2, &config);
  });
  EXPECT_TRUE(says(outcomes[0], {"rank 1 failed", "`ulimit -u`"}));
  EXPECT_TRUE(says(outcomes[1], {"starting the thread rf-create failed", "`ulimit -u`"}));
}

TEST(HelperThread, OfTheRendezvousIsNamedWhenItCannotStart) {
  if (!can_change_user()) GTEST_SKIP() << "needs the privilege to change users";
  const auto outcomes = in_processes(1, Nodes::One, [](int rank) {
    become_user(true);
    leave_threads(0);
    common_id(rank);
  });
  EXPECT_TRUE(says(outcomes[0], {"starting the thread rf-rendezvous failed", "`ulimit -u`"}));
}

}  // namespace
}  // namespace rf::test
