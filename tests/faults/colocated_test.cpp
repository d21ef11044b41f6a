// Faults of ranks that share a GPU inside one process.
#include <cstdlib>

#include "faults/faults.hpp"
#include "platform/gpu.hpp"

namespace rf::test {
namespace {

RF_SUITE(Colocated, choose({{Backend::Gpu, 4, Launch::Threads}}, [](const Setup& setup) {
           return on_gpus(setup) && setup.launch == Launch::Threads && setup.ranks == 4 &&
                  setup.one_node();
         }));
RF_SUITE(ColocatedInAGroup, choose({{Backend::Gpu, 3, Launch::Group}}, [](const Setup& setup) {
           return on_gpus(setup) && setup.launch == Launch::Group && setup.ranks > 1;
         }));

constexpr const char* kNeedsOneGpu = "needs ranks that share one GPU";
constexpr int kOutsider = 3;

/// A communicator of three ranks on the GPU, which a fourth on the CPU can keep waiting.
class WithOutsider {
 public:
  explicit WithOutsider(Rank& me, rfConfig_t config = config_for(rfAlgoAuto))
      : me_(me), comm_(me, create(me, config)) {}

  [[nodiscard]] rfComm_t get() const { return comm_.get(); }

  rfResult_t send(int place, int peer, size_t count = 1) {
    return rfSend(at(place), count, rfInt32, peer, get(), stream(0));
  }
  rfResult_t receive(int place, int peer, int which_stream = 0) {
    return rfRecv(at(place), 1, rfInt32, peer, get(), stream(which_stream));
  }
  void write(int place, int32_t value) { me_.copy(at(place), &value, sizeof value); }
  int32_t read(int place) {
    int32_t value = 0;
    me_.copy(&value, at(place), sizeof value);
    return value;
  }

 private:
  static rfComm_t create(Rank& me, rfConfig_t config) {
    config.backend = me.id == kOutsider ? rfBackendHost : rfBackendGpu;
    rfComm_t handle = nullptr;
    require(rfCommInitRankConfig(&handle, me.size, shared_id({&me, 1}), me.id, &config),
            "creation");
    return handle;
  }
  void* at(int place) {
    if (me_.id == kOutsider) return &on_host_.at(place);
    return me_.arena() + place * sizeof(int32_t);
  }
  [[nodiscard]] void* stream(int which) const {
    return me_.id == kOutsider ? nullptr : me_.stream(which);
  }

  Rank& me_;
  Comm comm_;
  std::array<int32_t, 2> on_host_{};
};

/// A meeting of two, while the others are inside calls.
void give_word() { board().notes[0] = 1; }
void await_word() {
  while (board().notes[0] == 0 && !board().failed) sleep_milliseconds(1);
}

// The copy from 0 to 1 is enqueued first, and waits for the value that 2 sends after its own copy.
TEST_P(Colocated, ACopyDoesNotWaitBehindThatOfAnotherPair) {
  const char* queues = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  if (queues == nullptr || std::string_view(queues) != "32") {
    GTEST_SKIP() << "needs a hardware queue for each stream: CUDA_DEVICE_MAX_CONNECTIONS=32";
  }
  run([](Rank& me) {
    if (gpu::device_count() > 1) GTEST_SKIP() << kNeedsOneGpu;
    WithOutsider comm(me);
    if (me.id != kOutsider) comm.write(0, 100 + me.id);
    me.meet();
    if (me.id == 0) {
      require(comm.receive(0, kOutsider), "rfRecv");
      require(comm.send(0, 1), "rfSend");
      give_word();
    } else if (me.id == 1) {
      ASSERT_EQ(rfGroupStart(), rfSuccess);
      require(comm.receive(0, 0), "rfRecv");
      require(comm.receive(1, 2), "rfRecv");
      require(rfGroupEnd(), "rfGroupEnd");
    } else if (me.id == 2) {
      await_word();
      require(comm.send(0, 1), "rfSend");
      require(comm.send(0, kOutsider), "rfSend");
    } else {
      require(comm.receive(0, 2), "rfRecv");
      require(comm.send(0, 0), "rfSend");
    }
    require(outcome(me, comm.get(), rfSuccess), "the transfers", comm.get());
    if (me.id == 1) {
      EXPECT_EQ(comm.read(0), 102);
      EXPECT_EQ(comm.read(1), 102);
    }
    me.meet();
  });
}

TEST_P(Colocated, AReceiveFailsWithTheCallThatShouldHaveFilledTheSendersBuffer) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    if (gpu::device_count() > 1) GTEST_SKIP() << kNeedsOneGpu;
    WithOutsider comm(me, impatient(me.setup));
    if (me.id == 0) {
      require(comm.receive(0, kOutsider), "rfRecv");
      require(comm.send(0, 1), "rfSend");
    } else if (me.id < kOutsider) {
      require(comm.receive(0, me.id - 1), "rfRecv");
      if (me.id == 1) require(comm.send(0, 2), "rfSend");
      expect_error(outcome(me, comm.get(), rfSuccess), rfTimeout, comm.get(),
                   {"rank 0 failed", "Recv (1 x int32, from rank 3) timed out"});
    }
    me.meet();
  });
}

// Rank 0's stream is held up by another communicator, so its copy to rank 1 is too.
TEST_P(Colocated, EveryStreamOfAFailedGroupWaitsForTheCopiesThatWereMatched) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    if (gpu::device_count() > 1) GTEST_SKIP() << kNeedsOneGpu;
    WithOutsider holder(me);
    WithOutsider comm(me);
    static_cast<void>(me.stream(1));
    me.meet();
    if (me.id == 0) {
      require(holder.receive(0, kOutsider), "rfRecv");
      require(comm.send(0, 1), "rfSend");
      give_word();
    } else if (me.id == 1) {
      ASSERT_EQ(rfGroupStart(), rfSuccess);
      require(comm.receive(1, 2), "rfRecv");
      require(comm.receive(0, 0, 1), "rfRecv");
      expect_error(rfGroupEnd(), rfMismatch, nullptr, {"Send (2 x int32, to rank 1)"});
      EXPECT_FALSE(gpu::is_idle(me.stream(0)));
      EXPECT_FALSE(gpu::is_idle(me.stream(1)));
    } else if (me.id == 2) {
      await_word();
      expect_error(comm.send(0, 1, 2), rfMismatch, nullptr, {"Recv (1 x int32, from rank 2)"});
    }
    me.meet();
    if (me.id == kOutsider) require(holder.send(0, 0), "rfSend");
    require(outcome(me, holder.get(), rfSuccess), "the transfer", holder.get());
    me.meet();
  });
}

TEST_P(ColocatedInAGroup, ARankThatCannotLaunchFailsTheOthersWithItsCause) {
  run([](Team team) {
    Comm comm(team);
    const gpu::DeviceScope scope(team.back().device);
    const gpu::Stream broken = gpu::make_stream();
    gpu::begin_capture(broken.get());
    EXPECT_ANY_THROW(gpu::synchronize(broken.get()));  // which invalidates the capture
    ASSERT_EQ(rfGroupStart(), rfSuccess);
    for (const Member& me : comm.members()) {
      void* const stream = is_last(*me.rank) ? broken.get() : me.rank->stream();
      require(rfAllReduce(me.rank->arena(), me.rank->arena(), 9, rfInt32, rfSum, me.handle, stream),
              "rfAllReduce");
    }
    const Facts facts{text("rank {}", comm.size() - 1), "invalidated the stream's capture"};
    expect_error(rfGroupEnd(), rfInvalidUsage, nullptr, facts);
    EXPECT_ANY_THROW(gpu::end_capture(broken.get()));
    for (const Member& me : comm.members()) {
      expect_error(outcome(*me.rank, me.handle, rfSuccess),
                   is_last(*me.rank) ? rfInvalidUsage : rfRemoteError, me.handle, facts);
    }
  });
}

}  // namespace
}  // namespace rf::test
