// <ringfence/device.h>, in a user's kernel.
#include <malloc.h>

#include "platform/gpu.hpp"
#include "stages/user_kernel.hpp"
#include "stages/window.hpp"
#include "transport/request_queue.hpp"

namespace rf::test {
namespace {

using Does = UserJob::Does;

/// A user's kernels that wait for each other need a hardware queue each.
bool runs_user_kernels(const Setup& setup) {
  return on_gpus(setup) && setup.ranks > 1 &&
         (has_own_processes(setup) || (has_own_threads(setup) && setup.ranks == 2));
}
bool can_lose_a_gpu_rank(const Setup& setup) {
  return runs_user_kernels(setup) && has_own_processes(setup);
}

RF_SUITE(UserKernels, stage_setups(runs_user_kernels));
RF_SUITE(SignalsAndUserKernels, stage_setups(can_lose_a_gpu_rank));
RF_SUITE(DeviceHandles, choose({{Backend::Host, 1, Launch::Threads}}, on_cpus));

class User {
 public:
  User(Rank& me, size_t count, const rfConfig_t& config = config_for(rfAlgoAuto))
      : comm(me, config),
        window(comm, count),
        me_(me),
        wrong_(Shelf(me).take(rfInt32, Doubles(1))) {
    const gpu::DeviceScope scope(me.device);
    gpu::load(user_kernel(), 256);
    require(rfCommGetDevComm(comm.get(), RF_DEVICE_VERSION, &job.comm), "rfCommGetDevComm");
    job.window = window.handle();
    job.wrong = wrong_.data<int>();
    me.meet();
  }

  /// Returns UserJob::wrong.
  double run(Does does, int peer, size_t count, unsigned blocks = 1) {
    const gpu::DeviceScope scope(me_.device);
    job.does = does;
    job.peer = peer;
    job.count = count;
    gpu::launch(user_kernel(), blocks, 1, by_effort(64, 256, 256, 256), &job, me_.stream());
    return wrong_.read()[0];
  }

  Comm comm;
  TestWindow window;
  UserJob job{};

 private:
  Rank& me_;
  Array wrong_;
};

TEST_P(UserKernels, PutsArriveBeforeSignalsAndBarriers) {
  run([](Rank& me) {
    const unsigned blocks = by_effort(2, 6, 6, 6);
    const size_t count = blocks * by_effort<size_t>(33, 1'001, 5'001, 50'001);
    User user(me, (1 + me.size) * count);
    user.job.rounds = by_effort(2, 5, 20, 200);
    for (const Does does : {Does::PutsAndSignals, Does::PutsAndBarriers}) {
      EXPECT_EQ(user.run(does, 0, count, blocks), 0);
      require(async_error(user.comm.get()), "the kernel", user.comm.get());
      EXPECT_EQ(user.window.array().read().back(),
                static_cast<double>(count) - 1 + 1000 * (me.size - 1) + user.job.rounds);
    }
  });
}

TEST_P(UserKernels, AMisuseDoesNothingFailsAllRanksAndLeavesTheGpuUsable) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const auto misuse = [&](Does does, int peer, size_t count, rfResult_t code, const Facts& facts,
                            bool stale = false) {
      User user(me, 100);
      if (stale && is_last(me))
        user.job.window = reinterpret_cast<rfWindow_t>(
            reinterpret_cast<uintptr_t>(user.job.window) + (uintptr_t{1} << 32));
      // The others only come to the barrier.
      EXPECT_EQ(is_last(me) ? user.run(does, peer, count) : user.run(Does::Put, me.id, 0), 0)
          << "the barrier passed";
      expect_failure(me, user.comm.get(), rfSuccess, me.size - 1, code, facts);
      EXPECT_EQ(user.window.array().read(), Doubles(100));
    };
    misuse(Does::Store, 0, 100, rfInvalidBuffer,
           {"rank 0's part of window 0 is out of range", "4 bytes at offset 400"});
    misuse(Does::Put, 0, 5, rfInvalidBuffer, {"20 bytes at offset 384", "ends at 400"});
    misuse(Does::Wait, 0, UINT32_MAX, rfInvalidArgument,
           {"waited for 4294967295 signals; use 0 to 1073741824"});
    if (options().effort == Effort::Small) return;
    misuse(Does::Load, 0, SIZE_MAX / 4 + 1, rfInvalidBuffer, {"out of range"});
    misuse(Does::Store, me.size, 0, rfInvalidArgument, {text("peer {}", me.size)});
    misuse(Does::Store, 0, 0, rfInvalidHandle, {"doesn't have"}, true);
    misuse(Does::PutBack, 0, 0, rfInvalidUsage, {"the source must be its own"});
    misuse(Does::Misaligned, me.size - 1, 0, rfInvalidBuffer, {"aligned to 64 bytes"});
    misuse(Does::Signal, 0, RF_SIGNALS, rfInvalidArgument, {"signal or barrier 128; use 0 to 127"});
    if (!me.setup.one_node()) misuse(Does::Store, 0, 0, rfInvalidUsage, {"on another node"});
  });
}

TEST_P(UserKernels, EveryCounterStartsAtZeroWhateverTheHeapHeld) {
  run([](Rank& me) {
    mallopt(M_PERTURB, 0xa5);
    Comm comm(me);
    mallopt(M_PERTURB, 0);
    rfDevComm_t handle{};
    require(rfCommGetDevComm(comm.get(), RF_DEVICE_VERSION, &handle), "rfCommGetDevComm");
    for (int peer = 0; peer < me.size; ++peer) {
      ringfence::detail::Link link{};
      me.copy(&link, handle.links + peer, sizeof link);
      std::vector<uint64_t> counters(ringfence::detail::kCounters, 1);
      me.copy(counters.data(), link.in, counters.size() * sizeof(uint64_t));
      EXPECT_EQ(counters, std::vector<uint64_t>(counters.size())) << "of rank " << peer;
    }
    me.meet();
  });
}

TEST_P(UserKernels, OneThatRunsDuringASuspensionFailsTheCommunicator) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    for (const Does does : {Does::Store, Does::Signal, Does::Wait}) {
      User user(me, 100);
      require(rfCommSuspend(user.comm.get(), RF_SUSPEND_MEM), "rfCommSuspend");
      me.meet();
      if (is_last(me)) {
        EXPECT_EQ(user.run(does, me.id, 1), 0) << "the barrier passed";
      }
      expect_failure(me, user.comm.get(), rfSuccess, me.size - 1, rfInvalidUsage,
                     {"while the communicator was suspended"});
    }
  });
}

TEST_P(UserKernels, AWaitEndsAtTheDeadline) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    User user(me, 100, impatient(me.setup));
    if (is_last(me)) user.run(Does::Wait, 0, 1);
    expect_failure(me, user.comm.get(), rfSuccess, me.size - 1, rfTimeout,
                   {"a wait on signal 0 timed out", "waiting for rank 0"});
  });
}

TEST_P(SignalsAndUserKernels, AWaitForADeadPeerEndsAndLeavesTheGpuUsable) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    User user(me, 100);
    if (is_last(me)) die(me);
    EXPECT_EQ(user.run(Does::Wait, me.size - 1, 1), 0);
    EXPECT_LT(milliseconds_now() - board().notes[0], 10'000) << "it waited for its deadline";
    EXPECT_EQ(async_error(user.comm.get()), rfRemoteError);
    EXPECT_TRUE(names_rank(rfGetLastError(user.comm.get()), me.size - 1))
        << rfGetLastError(user.comm.get());
    expect_shrink_recovers(me, user.comm.get(), me.size - 1);
  });
}

TEST_P(DeviceHandles, AnotherVersionAndACpuRankAreRefused) {
  run([](Rank& me) {
    const Comm comm(me);
    rfDevComm_t handle{};
    expect_error(rfCommGetDevComm(comm.get(), RF_DEVICE_VERSION + 1, &handle), rfUnsupported,
                 nullptr, {"version 2", "serves up to 1"});
    expect_error(rfCommGetDevComm(comm.get(), RF_DEVICE_VERSION, &handle), rfUnsupported, nullptr,
                 {"runs on the CPU"});
  });
}

// Kernels that users have built hold all of these numbers.
TEST(DeviceHandle, Version1KeepsItsLayout) {
  using namespace ringfence::detail;  // NOLINT(google-build-using-namespace)
  using Numbers = std::vector<size_t>;
  EXPECT_EQ(
      (Numbers{offsetof(rfDevComm, rank), offsetof(rfDevComm, ranks),
               offsetof(rfDevComm, counters_at), offsetof(rfDevComm, links),
               offsetof(rfDevComm, tallies), offsetof(rfDevComm, parts),
               offsetof(rfDevComm, failed), offsetof(rfDevComm, reported),
               offsetof(rfDevComm, violation), offsetof(rfDevComm, stop),
               offsetof(rfDevComm, stalls), offsetof(rfDevComm, timeout_ticks),
               offsetof(rfDevComm, ticks_per_ms), offsetof(rfDevComm, proxy), sizeof(rfDevComm)}),
      (Numbers{4, 8, 12, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 120}));
  EXPECT_EQ(
      (Numbers{sizeof(Counter), sizeof(Tally), sizeof(Link), offsetof(Link, out), sizeof(Part),
               offsetof(Part, bytes), offsetof(Part, window), offsetof(Part, locator),
               offsetof(Part, route), sizeof(Violation), offsetof(Violation, offset)}),
      (Numbers{8, 8, 32, 8, 48, 8, 16, 24, 32, 40, 16}));
  EXPECT_EQ((Numbers{kCounters, kFirstBarrier, kWindows, kHandleSlots, kStalls,
                     static_cast<size_t>(Misuse::Stopped), static_cast<size_t>(Misuse::BadCount),
                     kClosed, RequestQueue::kEntries, sizeof(RequestQueue::Entry),
                     static_cast<size_t>(NetworkRequest::Kind::Put),
                     static_cast<size_t>(NetworkRequest::Kind::Flush)}),
            (Numbers{512, 128, 256, 512, 128, 9, 11, 2, 4096, 64, 0, 3}));
}

}  // namespace
}  // namespace rf::test
