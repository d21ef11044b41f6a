// Ranks that die, stop, stay away or abort.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "faults/faults.hpp"

namespace rf::test {
namespace {

RF_SUITE(Peers, fault_setups());
RF_SUITE(SignalsToPeers, signal_setups());
RF_SUITE(SignalsOfForks, fault_setups([](const Setup& setup) {
           return has_own_processes(setup) && setup.one_node();
         }));

constexpr size_t kLongCount = 1'000'000;

/// Sums until one fails, and returns its error.
rfResult_t sum_until_failure(const Sum& sum) {
  sum.load();
  rfResult_t result = rfSuccess;
  while (result == rfSuccess) result = sum.call();
  return result;
}

/// The victim ended at the time in notes[0].
void expect_loss(Rank& me, rfComm_t comm, rfResult_t result, int victim, const char* cause) {
  EXPECT_LE(milliseconds_now() - board().notes[0], 2'000);
  expect_error(result, rfRemoteError, comm, {cause});
  EXPECT_TRUE(names_rank(rfGetLastError(comm), victim)) << rfGetLastError(comm);
  EXPECT_EQ(lost_ranks(comm), std::vector{victim});
  expect_shrink_recovers(me, comm, victim);
  me.meet();
}

void expect_timeout(rfComm_t comm, rfResult_t result, int absent) {
  const std::string message = rfGetLastError(comm);
  expect_error(result, rfTimeout, comm, {"timed out"});
  EXPECT_TRUE(names_rank(message, absent)) << message;
}

TEST_P(SignalsToPeers, ARankKilledBeforeACollectiveIsNamedAndShrinkWorks) {
  RF_NEEDS_SIGNALS();
  // Rank 0 served the rendezvous.
  run([](Rank& me) {
    const Comm comm(me);
    const Sum sum = sum_in_arena(me, comm.get(), 10);
    sum.check();
    me.meet();
    if (me.id == 0) die(me);
    expect_loss(me, comm.get(), sum.call(), 0, "killed");
  });
}

TEST_P(SignalsToPeers, ARankThatExitsIsNamedAndShrinkWorks) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    const Comm comm(me);
    me.meet();
    if (is_last(me)) {
      sleep_milliseconds(30);  // the others are waiting by now
      announce_death(me);
      _exit(0);
    }
    expect_loss(me, comm.get(), sum_in_arena(me, comm.get(), 10).call(), me.size - 1, "exited");
  });
}

TEST_P(SignalsToPeers, ARankKilledInMidCollectiveIsNamedAndShrinkWorks) {
  RF_NEEDS_SIGNALS();
  for (const Memory memory : {Memory::Plain, Memory::Library}) {
    run([memory](Rank& me) {
      const Comm comm(me);
      const Sum sum = sum_in_arena(me, comm.get(), kLongCount, memory);
      sum.check();
      me.meet();
      const std::jthread killer([&] {
        if (me.id != 1) return;
        sleep_milliseconds(40);
        die(me);
      });
      expect_loss(me, comm.get(), sum_until_failure(sum), 1, "killed");
    });
  }
}

TEST_P(SignalsToPeers, AStoppedRankIsNamedAtTheTimeoutAndFailsWhenItWakes) {
  RF_NEEDS_SIGNALS();
  run_and_recover(GetParam(), {"RINGFENCE_KNOBS=warn_ms=200"}, [](Rank& me) {
    const Comm comm(me, impatient(me.setup));
    const Sum sum = sum_in_arena(me, comm.get(), 10);
    me.meet();
    if (is_last(me)) {
      ASSERT_EQ(raise(SIGSTOP), 0);
      EXPECT_NE(sum_until_failure(sum), rfSuccess);
    } else {
      expect_timeout(comm.get(), sum.call(), me.size - 1);
      const std::string warning = rfGetLastWarning(comm.get());
      // Between nodes, only its neighbours wait for it.
      EXPECT_TRUE(!me.setup.one_node() || names_rank(warning, me.size - 1)) << warning;
      EXPECT_EQ(lost_ranks(comm.get()), std::vector{me.size - 1});
      expect_shrink_recovers(me, comm.get(), me.size - 1);
      if (++board().notes[2] == me.size - 1) kill(board().seats.at(me.size - 1).process, SIGCONT);
    }
    me.meet();
  });
}

/// Like a data loader's worker, it holds copies of all its parent's descriptors and mappings.
pid_t fork_idle_child() {
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("fork failed");
  if (child > 0) return child;
  sleep(options().timeout_seconds);
  _exit(0);
}

TEST_P(SignalsToPeers, ALivingChildDoesNotHideItsParentsDeath) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    const Comm comm(me);
    const Sum sum = sum_in_arena(me, comm.get(), 10);
    sum.check();
    const pid_t child = me.share(is_last(me) ? fork_idle_child() : 0, me.size - 1);
    if (is_last(me)) die(me);
    expect_loss(me, comm.get(), sum.call(), me.size - 1, "killed");
    if (me.id == 0) kill(child, SIGKILL);
  });
}

TEST_P(SignalsToPeers, AChildThatComesAndGoesLeavesItsParentUnaffected) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    Comm comm(me);
    play(comm, sampler(me.size));
    const pid_t child = fork_idle_child();
    // Every page that the parent now writes is copied, and must not be one that peers have mapped.
    play(comm, sampler(me.size, 100'000));
    kill(child, SIGKILL);
    EXPECT_EQ(waitpid(child, nullptr, 0), child);
    play(comm, sampler(me.size));
  });
}

// Another thread is often inside the library at the moment of the fork.
TEST_P(SignalsOfForks, AChildIsRefusedItsParentsCommunicatorAndDoesNotHang) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    const Comm comm(me);
    if (me.id == 0) {
      const std::jthread poller([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) async_error(comm.get());
      });
      for (int round = 0; round < by_effort(4, 4, 20, 200); ++round) {
        const pid_t child = fork();
        if (child == 0) {
          alarm(options().timeout_seconds);
          const bool refused = rfCommDestroy(comm.get()) == rfInvalidHandle;
          _exit(refused && std::strstr(rfGetLastError(nullptr), "forked") != nullptr ? 0 : 1);
        }
        int status = -1;
        ASSERT_EQ(waitpid(child, &status, 0), child);
        ASSERT_EQ(status, 0);
      }
    }
    me.meet();
    sum_in_arena(me, comm.get(), 10).check();
  });
}

TEST_P(Peers, ARankThatNeverCallsIsNamedInAWarningAndThenAtTheTimeout) {
  run_and_recover(GetParam(), {"RINGFENCE_KNOBS=warn_ms=200"}, [](Rank& me) {
    const rfConfig_t config = impatient(me.setup);
    const Comm comm(me, config);
    const Sum sum = sum_in_arena(me, comm.get(), 10);
    const int64_t start = me.share(milliseconds_now());
    if (!is_last(me)) {
      expect_timeout(comm.get(), sum.call(), me.size - 1);
      EXPECT_GE(milliseconds_now() - start, 950 * config.timeoutSeconds);
      EXPECT_LE(milliseconds_now() - start, 2'000 + 1'000 * config.timeoutSeconds);
      if (names_rank(rfGetLastWarning(comm.get()), me.size - 1)) ++board().notes[2];
    }
    me.meet();
    // Between nodes, only its neighbours wait for it.
    EXPECT_GE(board().notes[2], me.setup.one_node() ? me.size - 1 : 1)
        << rfGetLastWarning(comm.get());
    if (is_last(me)) {
      EXPECT_EQ(sum_until_failure(sum), rfTimeout);
    }
    me.meet();
  });
}

TEST_P(Peers, ARankThatIsOnlyLateGetsAWarningAndARightResult) {
  run({"RINGFENCE_KNOBS=warn_ms=60"}, [](Rank& me) {
    const Comm comm(me);
    for (int64_t waited = 0; is_last(me) && board().notes[0] == 0 && waited < 5'000; waited += 10) {
      sleep_milliseconds(10);
    }
    const std::jthread watcher([&](const std::stop_token& stop) {
      while (!stop.stop_requested() && !names_rank(rfGetLastWarning(comm.get()), me.size - 1)) {
        sleep_milliseconds(5);
      }
      if (!stop.stop_requested()) board().notes[0] = 1;
    });
    sum_in_arena(me, comm.get(), 10).check();
    EXPECT_EQ(board().notes[0], 1);
  });
}

TEST_P(Peers, ARankThatDestroysItsCommunicatorEarlyIsNamedAndShrinkWorks) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    Comm comm(me);
    me.meet();
    if (is_last(me)) {
      require(rfCommDestroy(comm.release()), "rfCommDestroy");
      board().notes[0] = milliseconds_now();
    }
    me.meet();
    if (is_last(me)) return me.meet();
    expect_loss(me, comm.get(), sum_in_arena(me, comm.get(), 10).call(), me.size - 1, "destroyed");
  });
}

TEST_P(Peers, ARefusedSplitFailsTheRanksThatWaitInTheirs) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const Comm comm(me);
    rfComm_t child = nullptr;
    const rfResult_t result = rfCommSplit(comm.get(), is_last(me) ? -7 : 0, 0, &child, nullptr);
    expect_error(result, is_last(me) ? rfInvalidArgument : rfRemoteError, nullptr, {"color is -7"});
    EXPECT_TRUE(is_last(me) || names_rank(rfGetLastError(nullptr), me.size - 1));
    EXPECT_EQ(child, nullptr);
    me.meet();
  });
}

TEST_P(Peers, ShrinkAlsoWorksOnACommunicatorThatHasNotFailed) {
  run([](Rank& me) {
    Comm comm(me);
    const int excluded = 0;
    if (me.id != excluded) {
      rfComm_t handle = nullptr;
      require(rfCommShrink(comm.get(), &excluded, 1, &handle, nullptr, RF_SHRINK_DEFAULT),
              "rfCommShrink");
      Comm rest(me, handle);
      play(rest, sampler(rest.size()));
    }
    me.meet();
    play(comm, sampler(me.size));
    me.meet();
    if (me.id != excluded) expect_shrink_recovers(me, comm.get(), excluded);
    me.meet();
  });
}

/// Sums until another thread has aborted the communicator, after that many milliseconds.
void sum_until_aborted(Comm& comm, const Sum& sum, int64_t delay) {
  const std::jthread aborter([delay, handle = comm.release()] {
    sleep_milliseconds(delay);
    const int64_t start = board().notes[0] = milliseconds_now();
    EXPECT_EQ(rfCommAbort(handle), rfSuccess);
    EXPECT_LE(milliseconds_now() - start, 1'000);
  });
  const rfResult_t result = sum_until_failure(sum);
  EXPECT_TRUE(result == rfAborted || result == rfInvalidHandle) << result_name(result);
}

TEST_P(Peers, AbortFromAnotherThreadEndsAWaitForRanksThatNeverCall) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    Comm comm(me);
    const Sum sum = sum_in_arena(me, comm.get(), 10);
    me.meet();
    if (me.id == 0) sum_until_aborted(comm, sum, 50);
    me.meet();
    if (me.id == 0) return me.meet();
    expect_loss(me, comm.get(), sum_until_failure(sum), 0, "abort");
  });
}

// Peers read and write these buffers zero-copy, and the owner frees them at once.
TEST_P(Peers, ARankThatAbortsAloneAndFreesItsBuffersFaultsNoPeer) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    Comm comm(me);
    void* buffer = nullptr;
    require(rfMemAllocOn(&buffer, kLongCount * 4, me.device), "rfMemAllocOn");
    me.meet();
    const Sum sum{me, comm.get(), buffer, buffer, kLongCount};
    sum.check();
    me.meet();
    if (is_last(me)) {
      sum_until_aborted(comm, sum, 40);
      EXPECT_EQ(rfMemFree(buffer), rfSuccess);
      return me.meet();
    }
    expect_loss(me, comm.get(), sum_until_failure(sum), me.size - 1, "abort");
    EXPECT_EQ(rfMemFree(buffer), rfSuccess);
  });
}

TEST_P(Peers, NoPeerWritesToABufferAfterItsCallHasFailed) {
  run([](Rank& me) {
    Random random(options().seed);
    const std::vector<uint32_t> canary(kLongCount, 0xc0ffee);
    std::vector<uint32_t> found(kLongCount);
    for (int round = 0; round < by_effort(2, 2, 4, 40); ++round) {
      Comm comm(me, config_for(rfAlgoDirect));
      const Sum sum = sum_in_arena(me, comm.get(), kLongCount, Memory::Library);
      sum.check();
      me.meet();
      const int64_t delay = 10 + random.below(20);
      if (me.id == round % me.size) {
        sum_until_aborted(comm, sum, delay);
      } else {
        EXPECT_EQ(sum_until_failure(sum), rfRemoteError);
      }
      me.copy(sum.recv, canary.data(), kLongCount * 4);
      me.meet();
      me.copy(found.data(), sum.recv, kLongCount * 4);
      EXPECT_TRUE(found == canary) << "round " << round;
    }
  });
}

}  // namespace
}  // namespace rf::test
