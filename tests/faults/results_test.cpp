// A failed call's result doesn't pass for a good one.
#include <cmath>
#include <thread>

#include "faults/faults.hpp"
#include "platform/gpu.hpp"

namespace rf::test {
namespace {

RF_SUITE(Results, fault_setups());
RF_SUITE(ResultsInStreams, fault_setups(on_gpus_apart));

constexpr float kOwn = 3;
constexpr size_t kMargin = 5;

/// `count` floats in an arena, at an odd place, with more around them.
class Floats {
 public:
  Floats(const Rank& me, size_t count, Memory memory = Memory::Plain)
      : me_(me), count_(count), all_(reinterpret_cast<float*>(me.arena(memory))) {
    fill();
  }

  void fill() const {
    const std::vector<float> values(count_ + 2 * kMargin, kOwn);
    me_.copy(all_, values.data(), values.size() * sizeof(float));
  }
  [[nodiscard]] float* data() const { return all_ + kMargin; }
  rfResult_t sum(rfComm_t comm) const {
    return rfAllReduce(data(), data(), count_, rfFloat32, rfSum, comm, me_.stream());
  }
  /// Once the streams are done.
  void expect_all(float wanted) const {
    std::vector<float> values(count_ + 2 * kMargin);
    me_.synchronize();
    me_.copy(values.data(), all_, values.size() * sizeof(float));
    for (size_t i = 0; i < values.size(); ++i) {
      const float right = i < kMargin || i >= kMargin + count_ ? kOwn : wanted;
      ASSERT_TRUE(std::isnan(right) ? std::isnan(values[i]) : values[i] == right)
          << "element " << i << " of " << count_ << " is " << values[i];
    }
  }

 private:
  const Rank& me_;
  size_t count_;
  float* all_;
};

/// The last rank aborts once the others wait for it. Returns whether this is that rank.
bool deserts(const Rank& me, Comm& comm) {
  me.meet();
  if (!is_last(me)) return false;
  sleep_milliseconds(50);
  rfCommAbort(comm.release());
  return true;
}

TEST_P(Results, AFailedSumLeavesNanAndSoDoesEveryLaterOne) {
  run([](Rank& me) {
    for (const auto& [count, memory] :
         {std::pair(7, Memory::Plain), {1'000'003, Memory::Plain}, {1'000'003, Memory::Library}}) {
      Comm comm(me);
      const Floats floats(me, count, memory);
      if (deserts(me, comm)) continue;
      for (int call = 0; call < 2; ++call) {
        EXPECT_EQ(outcome(me, comm.get(), floats.sum(comm.get())), rfRemoteError);
        floats.expect_all(NAN);
        floats.fill();
      }
    }
    me.meet();
  });
}

TEST_P(Results, EverySumOfAFailedGroupLeavesNan) {
  run([](Rank& me) {
    constexpr size_t kCalls = 40;
    constexpr size_t kEach = 1'001;
    Comm comm(me);
    const Floats floats(me, kCalls * kEach);
    if (deserts(me, comm)) return me.meet();
    ASSERT_EQ(rfGroupStart(), rfSuccess);
    for (float* part = floats.data(); part != floats.data() + kCalls * kEach; part += kEach) {
      static_cast<void>(rfAllReduce(part, part, kEach, rfFloat32, rfSum, comm.get(), me.stream()));
    }
    EXPECT_EQ(outcome(me, comm.get(), rfGroupEnd()), rfRemoteError);
    floats.expect_all(NAN);
    me.meet();
  });
}

TEST_P(Results, AFailedBroadcastLeavesTheWeightsAlone) {
  run([](Rank& me) {
    Comm comm(me);
    const Floats weights(me, 1'000);
    if (deserts(me, comm)) return me.meet();
    const rfResult_t result =
        rfBcast(weights.data(), 1'000, rfFloat32, me.size - 1, comm.get(), me.stream());
    EXPECT_EQ(outcome(me, comm.get(), result), rfRemoteError);
    weights.expect_all(kOwn);
    me.meet();
  });
}

void await_failure(rfComm_t comm) {
  while (async_error(comm) == rfSuccess) sleep_milliseconds(5);
}

TEST_P(ResultsInStreams, OnceAWatchdogHasTheErrorTheStreamIsHeldUntilRevoke) {
  run([](Rank& me) {
    Comm comm(me);
    require(rfCommSetFailureMode(comm.get(), RF_FAILURE_HOLD_IF_WATCHED), "rfCommSetFailureMode");
    const Floats floats(me, 100'000);
    if (deserts(me, comm)) return me.meet();
    require(floats.sum(comm.get()), "rfAllReduce");
    std::jthread(await_failure, comm.get()).join();
    sleep_milliseconds(1'000);
    EXPECT_FALSE(gpu::is_idle(me.stream()));
    require(rfCommRevoke(comm.get(), RF_REVOKE_DEFAULT), "rfCommRevoke");
    floats.expect_all(NAN);
    me.meet();
  });
}

TEST_P(ResultsInStreams, AWatchdogThatAbortsHasTimeToEndTheProcessBeforeTheStreamGoesOn) {
  run([](Rank& me) {
    Comm comm(me);
    require(rfCommSetFailureMode(comm.get(), RF_FAILURE_HOLD_IF_WATCHED), "rfCommSetFailureMode");
    const Floats floats(me, 100);
    if (deserts(me, comm)) return me.meet();
    require(floats.sum(comm.get()), "rfAllReduce");
    std::jthread([&] {
      await_failure(comm.get());
      EXPECT_EQ(rfCommAbort(comm.release()), rfSuccess);
    }).join();
    EXPECT_FALSE(gpu::is_idle(me.stream()));
    floats.expect_all(NAN);
    me.meet();
  });
}

// The abort leaves a thread behind, which frees the GPU's memory once the stream goes on.
TEST_P(ResultsInStreams, AProcessMayExitWhileItsAbortedCommunicatorIsBeingFreed) {
  for (const bool synchronizes : {true, false}) {
    run([synchronizes](Rank& me) {
      Comm comm(me);
      require(rfCommSetFailureMode(comm.get(), RF_FAILURE_HOLD_IF_WATCHED), "rfCommSetFailureMode");
      if (deserts(me, comm)) return;
      require(Floats(me, 100).sum(comm.get()), "rfAllReduce");
      std::jthread([&] {
        await_failure(comm.get());
        EXPECT_EQ(rfCommAbort(comm.release()), rfSuccess);
      }).join();
      if (synchronizes) me.synchronize();
    });
    dismiss_all();
  }
}

TEST_P(ResultsInStreams, AProgramThatSynchronizesAndThenAsksIsNotHeld) {
  run([](Rank& me) {
    Comm comm(me);
    require(rfCommSetFailureMode(comm.get(), RF_FAILURE_HOLD_IF_WATCHED), "rfCommSetFailureMode");
    const Floats floats(me, 100);
    if (deserts(me, comm)) return me.meet();
    const int64_t start = milliseconds_now();
    EXPECT_EQ(outcome(me, comm.get(), floats.sum(comm.get())), rfRemoteError);
    EXPECT_LE(milliseconds_now() - start, 2'000);
    me.meet();
  });
}

TEST_P(ResultsInStreams, RecoveryIsNotHeldUpByAnotherCommunicatorInItsStream) {
  run([](Rank& me) {
    Comm held(me);
    Comm behind(me);
    require(rfCommSetFailureMode(held.get(), RF_FAILURE_HOLD), "rfCommSetFailureMode");
    const Floats floats(me, 100);
    if (deserts(me, held)) {
      rfCommAbort(behind.release());
      return me.meet();
    }
    require(floats.sum(held.get()), "rfAllReduce");
    static_cast<void>(floats.sum(behind.get()));
    await_failure(held.get());
    const int64_t start = milliseconds_now();
    require(rfCommRevoke(behind.get(), RF_REVOKE_DEFAULT), "rfCommRevoke");
    EXPECT_LE(milliseconds_now() - start, 2'000);
    me.meet();
  });
}

gpu::Graph captured_sum(const Rank& me, rfComm_t comm, const Floats& floats) {
  gpu::begin_capture(me.stream());
  require(floats.sum(comm), "rfAllReduce");
  gpu::Graph graph = gpu::end_capture(me.stream());
  gpu::replay(graph, me.stream());
  floats.expect_all(kOwn * static_cast<float>(me.size));
  floats.fill();
  return graph;
}

TEST_P(ResultsInStreams, AGraphReplayedAfterDestroyLeavesNanAndSaysWhy) {
  run([](Rank& me) {
    static std::atomic<int> complaints;
    const rfLogFn count = [](void*, rfLogLevel_t, const char* message) {
      complaints += std::string_view(message).find("after its communicator was destroyed") !=
                    std::string_view::npos;
    };
    for (const size_t elements : {10, 1'000'000}) {
      complaints = 0;
      Comm comm(me);
      const Floats floats(me, elements);
      const gpu::Graph graph = captured_sum(me, comm.get(), floats);
      require(rfCommDestroy(comm.release()), "rfCommDestroy");
      const Comm successor(me);  // it may get the memory that the other had
      require(rfSetLog(rfLogWarn, count, nullptr), "rfSetLog");
      gpu::replay(graph, me.stream());
      floats.expect_all(NAN);
      for (int waits = 0; complaints == 0 && waits < 200; ++waits) sleep_milliseconds(10);
      require(rfSetLog(rfLogOff, nullptr, nullptr), "rfSetLog");
      EXPECT_EQ(complaints, 1);
      sum_in_arena(me, successor.get(), elements).check();
    }
  });
}

TEST_P(ResultsInStreams, AGraphOutlastsASuspensionButCannotRunInOne) {
  run([](Rank& me) {
    const Comm comm(me);
    const Floats floats(me, 100'000);
    const gpu::Graph graph = captured_sum(me, comm.get(), floats);
    require(rfCommSuspend(comm.get(), RF_SUSPEND_MEM), "rfCommSuspend");
    const gpu::Memory in_its_place = gpu::allocate(info_of(comm.get()).deviceBytes);
    require(rfCommResume(comm.get()), "rfCommResume");
    gpu::replay(graph, me.stream());
    floats.expect_all(kOwn * static_cast<float>(me.size));
    require(rfCommSuspend(comm.get(), RF_SUSPEND_MEM), "rfCommSuspend");
    me.meet();
    gpu::replay(graph, me.stream());
    floats.expect_all(NAN);
    EXPECT_NE(async_error(comm.get()), rfSuccess);
    EXPECT_NE(std::string(rfGetLastError(comm.get())).find("suspended"), std::string::npos);
    me.meet();
  });
}

}  // namespace
}  // namespace rf::test
