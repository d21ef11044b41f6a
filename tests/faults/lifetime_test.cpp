// Creation that fails, handles that are dead, and what a communicator leaves behind.
#include <array>
#include <atomic>
#include <thread>

#include "faults/faults.hpp"
#include "support/resources.hpp"

namespace rf::test {
namespace {

bool on_one_node(const Setup& setup) { return setup.one_node(); }

RF_SUITE(Lifetime, fault_setups(on_one_node));
RF_SUITE(Leaks, fault_setups(has_own_processes));
RF_SUITE(SignalsInCreation, signal_setups());

void expect_no_communicator(const Rank& me, const rfUniqueId& id, int rank, int ranks,
                            const rfConfig_t& config, rfResult_t wanted, const Facts& facts) {
  const rfConfig_t own = config_of(me, config);
  rfComm_t handle = nullptr;
  expect_error(rfCommInitRankConfig(&handle, ranks, id, rank, &own), wanted, nullptr, facts);
  EXPECT_EQ(handle, nullptr);
}

TEST_P(Lifetime, ARankThatDoesNotStartIsNamed) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const rfUniqueId id = shared_id({&me, 1});
    if (is_last(me)) return;
    expect_no_communicator(me, id, me.id, me.size, impatient(me.setup), rfTimeout,
                           {text("rank {} didn't join", me.size - 1)});
  });
}

TEST_P(Lifetime, TwoThatClaimOneRankBothFail) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const rfUniqueId id = shared_id({&me, 1});
    if (me.id < 2)
      expect_no_communicator(me, id, 1, 2, config_of(me), rfMismatch, {"claim rank 1"});
  });
}

TEST_P(Lifetime, RanksThatDifferInSizeAreNamed) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const rfUniqueId id = shared_id({&me, 1});
    if (me.id >= 2) return;
    expect_no_communicator(me, id, me.id, 2 + me.id, config_of(me), rfMismatch,
                           {"rank 0 was given 2", "rank 1 was given 3"});
  });
}

TEST_P(Lifetime, RanksThatDifferInSettingsAreNamed) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const std::string last = text("rank {}", me.size - 1);
    expect_no_communicator(me, shared_id({&me, 1}), me.id, me.size,
                           config_for(is_last(me) ? rfAlgoTree : rfAlgoRing), rfMismatch,
                           {"rank 0", last, "RINGFENCE_ALGO"});
    expect_no_communicator(me, shared_id({&me, 1}), me.id, me.size,
                           config_for(rfAlgoAuto, is_last(me)), rfMismatch,
                           {"rank 0", last, "REPRODUCIBLE"});
  });
}

TEST_P(Lifetime, ABadSettingListsTheGoodOnes) {
  run({"RINGFENCE_ALGO=butterfly"}, [](Rank& me) {
    rfComm_t handle = nullptr;
    expect_error(rfCommInitAll(&handle, 1, &me.device), rfInvalidArgument, nullptr,
                 {"RINGFENCE_ALGO", "butterfly", "ring, tree or direct"});
  });
}

// One more rank is expected, so creation is still going on when the last one aborts.
TEST_P(Lifetime, AbortDuringCreationReturnsAndFailsThePeers) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const rfUniqueId id = shared_id({&me, 1});
    rfConfig_t config = config_of(me);
    config.nonBlocking = 1;
    rfComm_t handle = nullptr;
    ASSERT_EQ(rfCommInitRankConfig(&handle, me.size + 1, id, me.id, &config), rfInProgress);
    me.meet();
    if (is_last(me)) sleep_milliseconds(300);
    while (!is_last(me) && async_error(handle) == rfInProgress) sleep_milliseconds(1);
    if (!is_last(me)) {
      expect_error(async_error(handle), rfRemoteError, handle,
                   {text("rank {} gave up", me.size - 1)});
    }
    const int64_t start = milliseconds_now();
    EXPECT_EQ(rfCommAbort(handle), rfSuccess);
    EXPECT_LE(milliseconds_now() - start, 1'000);
  });
}

TEST_P(Lifetime, AbortFromAnotherThreadEndsACreationThatBlocks) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const rfUniqueId id = shared_id({&me, 1});
    if (!is_last(me)) {
      return expect_no_communicator(me, id, me.id, me.size + 1, config_of(me), rfRemoteError,
                                    {text("rank {} gave up", me.size - 1), "aborted"});
    }
    rfComm_t handle = nullptr;
    std::jthread aborter([&] {
      do {
        sleep_milliseconds(300);
      } while (std::atomic_ref(handle).load() == nullptr);
      board().notes[0] = milliseconds_now();
      EXPECT_EQ(rfCommAbort(std::atomic_ref(handle).load()), rfSuccess);
    });
    const rfConfig_t config = config_of(me);
    expect_error(rfCommInitRankConfig(&handle, me.size + 1, id, me.id, &config), rfAborted, nullptr,
                 {"aborted"});
    aborter.join();
    EXPECT_LE(milliseconds_now() - board().notes[0], 1'000);
  });
}

// As when the build has no code for one of the GPUs.
TEST_P(Lifetime, ARankWhoseDeviceIsUnfitFailsAllWithItsReason) {
  run({"RINGFENCE_KNOBS=unfit_rank=1"}, [](Rank& me) {
    expect_no_communicator(me, shared_id({&me, 1}), me.id, me.size, config_of(me),
                           me.id == 1 ? rfUnsupported : rfRemoteError, {"rank 1", "unfit"});
    std::array<rfComm_t, 2> handles{};
    const std::array devices{me.device, me.device};
    expect_error(rfCommInitAll(handles.data(), 2, devices.data()), rfRemoteError, nullptr,
                 {"rank 1", "unfit"});
    EXPECT_TRUE(handles[0] == nullptr && handles[1] == nullptr);
  });
}

void expect_dead_handle(const Rank& me, rfComm_t dead) {
  void* const data = me.arena();
  void* registration = nullptr;
  rfComm_t child = nullptr;
  rfResult_t error = rfSuccess;
  int number = 0;
  const std::array results{rfAllReduce(data, data, 1, rfInt32, rfSum, dead, me.stream()),
                           rfSend(data, 1, rfInt32, 0, dead, me.stream()),
                           rfCommCount(dead, &number),
                           rfCommGetAsyncError(dead, &error),
                           rfCommGetLostRanks(dead, nullptr, 0, &number),
                           rfCommRegister(dead, data, 64, &registration),
                           rfCommSplit(dead, 0, 0, &child, nullptr),
                           rfCommShrink(dead, nullptr, 0, &child, nullptr, RF_SHRINK_DEFAULT),
                           rfCommFinalize(dead),
                           rfCommAbort(dead),
                           rfCommDestroy(dead)};
  for (size_t call = 0; call < results.size(); ++call) {
    EXPECT_EQ(results.at(call), rfInvalidHandle) << "call " << call;
  }
  expect_error(results.back(), rfInvalidHandle, dead, {"destroyed"});
}

TEST_P(Lifetime, AHandleThatIsDestroyedOrMadeUpIsRefused) {
  run([](Rank& me) {
    for (const auto end : {rfCommDestroy, rfCommAbort}) {
      rfComm_t dead = Comm(me).release();
      me.meet();
      ASSERT_EQ(end(dead), rfSuccess);
      expect_dead_handle(me, dead);
      // The next communicator may well get the same memory.
      const Comm next(me);
      expect_dead_handle(me, dead);
      expect_dead_handle(me, reinterpret_cast<rfComm_t>(&me));
      sum_in_arena(me, next.get(), 10).check();
    }
  });
}

TEST_P(Lifetime, ReleasingTwiceIsAnErrorThatLeavesTheCommunicatorWorking) {
  run([](Rank& me) {
    const Comm comm(me);
    void* buffer = nullptr;
    void* registration = nullptr;
    const float scalar = 2;
    rfRedOp_t op = rfSum;
    require(rfMemAllocOn(&buffer, 64, me.device), "rfMemAllocOn");
    require(rfCommRegister(comm.get(), me.arena(), 64, &registration), "rfCommRegister");
    require(rfRedOpCreatePreMulSum(&op, &scalar, rfFloat32, rfScalarHostImmediate, comm.get()),
            "the operator");
    me.meet();
    for (const bool first : {true, false}) {
      EXPECT_EQ(rfMemFree(buffer) == rfSuccess, first);
      EXPECT_EQ(rfCommDeregister(comm.get(), registration) == rfSuccess, first);
      EXPECT_EQ(rfRedOpDestroy(op, comm.get()) == rfSuccess, first);
    }
    EXPECT_EQ(rfGroupEnd(), rfInvalidUsage);
    me.meet();
    sum_in_arena(me, comm.get(), 10).check();
  });
}

TEST_P(Leaks, CyclesOfCreationAndDestructionLeaveNothing) {
  run([](Rank& me) {
    const auto cycle = [&](int number) {
      Comm comm(me);
      sum_in_arena(me, comm.get(), 10, number % 2 == 0 ? Memory::Plain : Memory::Library).check();
      me.meet();
      if (number % 4 == 3) require(rfCommAbort(comm.release()), "rfCommAbort");
      me.meet();
    };
    // Runtimes start threads and open files on first use, and keep them.
    for (int number = 0; number < 4; ++number) cycle(number);
    const Resources before = Resources::now();
    const bool quick = on_cpus(me.setup) && me.setup.one_node();
    const int cycles = by_effort(4, 8, quick ? 1'000 : 12, 1'000);
    for (int number = 0; number < cycles; ++number) cycle(number);
    EXPECT_EQ(before.growth(), "");
    EXPECT_LE(Resources::now().heap_bytes,
              before.heap_bytes + (on_cpus(me.setup) ? 256 << 10 : 4 << 20));
  });
}

// What has no name cannot be left behind by a kill, and needs no room in /dev/shm.
TEST_P(Leaks, SharedMemoryHasNoFile) {
  if (!on_cpus(GetParam())) GTEST_SKIP() << "a GPU's driver maps files of its own";
  run([](Rank& me) {
    const auto earlier = Resources::now().shared_mappings;  // the worker may have used a GPU
    const Comm comm(me);
    sum_in_arena(me, comm.get(), 10).check();
    for (const std::string& mapping : Resources::now().shared_mappings) {
      if (std::ranges::find(earlier, mapping) != earlier.end()) continue;
      const bool writable = mapping.find(" rw") != std::string::npos;
      EXPECT_TRUE(!writable || mapping.ends_with("(deleted)")) << mapping;
    }
  });
}

TEST_P(SignalsInCreation, AKillAtAnyMomentFailsThePeersAndLeavesNothing) {
  RF_NEEDS_SIGNALS();
  for (int round = 0; round < by_effort(1, 2, on_cpus(GetParam()) ? 3 : 2, 40); ++round) {
    run([round](Rank& me) {
      const int64_t start = milliseconds_now();
      {
        const Comm warm_up(me);
      }
      const int64_t usual_microseconds = (milliseconds_now() - start) * 1'000 + 1;
      const Resources before = Resources::now();
      const rfConfig_t config = config_of(me, impatient(me.setup));
      const rfUniqueId id = shared_id({&me, 1});
      const std::jthread killer([&] {
        if (!is_last(me)) return;
        const int64_t delay = Random(options().seed + round).below(usual_microseconds);
        std::this_thread::sleep_for(std::chrono::microseconds(delay));
        die(me);
      });
      rfComm_t handle = nullptr;
      rfResult_t result = rfCommInitRankConfig(&handle, me.size, id, me.id, &config);
      if (is_last(me)) return;
      if (result == rfSuccess) result = outcome(me, handle, rfBarrier(handle, me.stream()));
      const std::string message = rfGetLastError(handle);
      EXPECT_TRUE(result == rfRemoteError || result == rfTimeout) << result_name(result) << message;
      // A rank that comes after the meeting has failed learns only that.
      EXPECT_TRUE(names_rank(message, me.size - 1) || message.find("is over") != std::string::npos)
          << message;
      me.meet();
      if (handle != nullptr) require(rfCommAbort(handle), "rfCommAbort");
      EXPECT_EQ(before.growth(), "");
    });
  }
}

}  // namespace
}  // namespace rf::test
