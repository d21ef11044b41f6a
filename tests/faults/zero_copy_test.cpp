// Races around calls in which peers use each other's buffers.
#include <algorithm>
#include <csignal>
#include <thread>

#include "api/handles.hpp"
#include "comm/engine.hpp"
#include "faults/faults.hpp"

namespace rf::test {
namespace {

RF_SUITE(ZeroCopy,
         fault_setups([](const Setup& setup) { return on_gpus_apart(setup) && setup.one_node(); }));
RF_SUITE(SignalsToWindows, fault_setups([](const Setup& setup) {
           return has_own_processes(setup) && setup.one_node() && setup.backend != Backend::Mixed;
         }));

constexpr const char* kNoPackets = "RINGFENCE_KNOBS=packet_limit=1024";

TEST_P(SignalsToWindows, RegistrationDoesNotWaitForPeers) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    const Comm comm(me);
    const Windows& windows = find_communicator(comm.get())->engine().windows();
    while (windows.pending()) sleep_milliseconds(1);
    me.meet();
    void* buffer = nullptr;
    void* handle = nullptr;
    if (me.id == 0) {
      const pid_t peer = board().seats.at(me.size - 1).process;
      ASSERT_EQ(kill(peer, SIGSTOP), 0);
      sleep_milliseconds(100);
      EXPECT_EQ(rfMemAllocOn(&buffer, 1 << 20, me.device), rfSuccess);
      EXPECT_EQ(rfCommRegister(comm.get(), buffer, 1 << 20, &handle), rfSuccess);
      EXPECT_EQ(rfCommRegister(comm.get(), me.arena(), 1 << 20, &handle), rfSuccess);
      EXPECT_TRUE(windows.pending());
      ASSERT_EQ(kill(peer, SIGCONT), 0);
    }
    sum_in_arena(me, comm.get(), 100'000).check();
    require(rfMemFree(buffer), "rfMemFree");
    me.meet();
  });
}

TEST_P(ZeroCopy, CallsAreRightWhileAnotherThreadDeregistersABuffer) {
  run({kNoPackets}, [](Rank& me) {
    const Comm comm(me);
    const Sum sum = sum_in_arena(me, comm.get(), 200'000, Memory::Library);
    sum.load();
    const std::jthread churn([&](const std::stop_token& stop) {
      while (me.id == 0 && !stop.stop_requested()) {
        void* handle = nullptr;
        ASSERT_EQ(rfCommRegister(comm.get(), me.arena(), 4096, &handle), rfSuccess);
        ASSERT_EQ(rfCommDeregister(comm.get(), handle), rfSuccess);
      }
    });
    const int64_t until = milliseconds_now() + by_effort(200, 500, 2'000, 10'000);
    do {
      for (int call = 0; call < 100; ++call) {
        require(rfAllReduce(sum.send, sum.recv, sum.count, rfInt32, rfSum, comm.get(), me.stream()),
                "rfAllReduce");
      }
      require(outcome(me, comm.get(), rfSuccess), "the sums", comm.get());
      ASSERT_EQ(sum.verdict(), "");
    } while (me.share(milliseconds_now() < until));
  });
}

// A rank that fails waits for its peers only as long as all their blocks together need. So a peer's
// few blocks must not take on the work of those that didn't enter.
TEST_P(ZeroCopy, BlocksGiveUpTheirWorkOnceOneOfThemCannotEnter) {
  run_and_recover(GetParam(), {kNoPackets}, [](Rank& me) {
    constexpr size_t kElements = size_t{32} << 20;
    void* data = nullptr;
    require(rfMemAllocOn(&data, kElements * 4, me.device), "rfMemAllocOn");
    const std::shared_ptr<void> buffer(data, rfMemFree);
    const Comm comm(me);
    const Links& links = find_communicator(comm.get())->engine().links();
    if (!me.share(links.coherent() && links.layout().channels > 1)) {
      GTEST_SKIP() << "needs several blocks, and buffers that are used zero-copy";
    }
    while (find_communicator(comm.get())->engine().windows().pending()) sleep_milliseconds(1);
    std::vector<uint32_t> elements(kElements, 1);
    me.copy(data, elements.data(), kElements * 4);
    const auto call = [&] {
      return rfAllReduce(data, data, kElements, rfUint32, rfSum, comm.get(), me.stream());
    };
    me.meet();
    if (me.id != 0) require(call(), "rfAllReduce");
    me.meet();
    if (me.id == 0) {
      sleep_milliseconds(20);  // the peers have entered
      std::byte* const flags =
          links.connections()[0].in + InboxLayout::flags_at(links.layout().pair_queues + 1);
      me.copy(flags + offsetof(Flags, presence), &presence::kQuit, sizeof presence::kQuit);
      require(call(), "rfAllReduce");
    }
    EXPECT_NE(outcome(me, comm.get(), rfSuccess), rfSuccess);
    if (me.id == 0) {
      elements.resize(kElements / me.size);  // the part that this rank reduces
      me.copy(elements.data(), data, elements.size() * 4);
      EXPECT_GT(std::ranges::count(elements, 1U), std::ssize(elements) / 2);
    }
    me.meet();
  });
}

}  // namespace
}  // namespace rf::test
