// Links over the real UCX, on loopback.

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <random>
#include <thread>

#include "network/node.hpp"

namespace rf::test {
namespace {

using namespace std::chrono_literals;

constexpr InboxLayout kGpuLike{
    .pair_queues = 2, .channels = 4, .slot_bytes = 65536, .start = 0xfffffffb};
constexpr InboxLayout kHostLike{.pair_queues = 1, .channels = 1, .slot_bytes = 512 << 10};

using Knobs = std::map<std::string, uint64_t, std::less<>>;

/// Both ends, driven by the test's own thread.
struct Pair {
  explicit Pair(const Knobs& knobs = {}, const InboxLayout& other = kHostLike) {
    all_succeed(2, [&](int rank) {
      nodes.at(rank) = std::make_unique<Node>(*meshes[rank], rank == 0 ? kHostLike : other, knobs);
    });
  }
  Pair& connect() {
    all_succeed(2, [&](int rank) {
      nodes.at(rank)->open();
      nodes.at(rank)->await();
    });
    return *this;
  }
  Node& sender() { return *nodes[0]; }
  Node& receiver() { return *nodes[1]; }

  Meshes meshes = meet_as_threads(2);
  std::array<std::unique_ptr<Node>, 2> nodes;
};

uint64_t address_of(const std::byte* data) { return reinterpret_cast<uintptr_t>(data); }

/// As active messages, and as RMA.
std::array<Knobs, 2> both_ways() { return {Knobs{}, Knobs{{"rma", 1}}}; }

class Links : public testing::Test {
 protected:
  void SetUp() override {
    if (RF_TEST_UCX == 0) GTEST_SKIP() << "this build has no UCX";
  }
};

TEST(NoUcx, RefusesSeveralNodesWithTheRemedy) {
  if (RF_TEST_UCX != 0) GTEST_SKIP() << "this build has UCX";
  const Meshes meshes = meet_as_threads(1);
  EXPECT_TRUE(is_error(outcome_of([&] { Network::open(*meshes[0], {}, ample()); }), rfUnsupported,
                       "libucx-dev"));
}

TEST_F(Links, LoadUcxOnlyWhenNeededAndLeaveTheProcessAlone) {
  if (::dlopen("libucs.so.0", RTLD_NOW | RTLD_NOLOAD) != nullptr) GTEST_SKIP() << "run it alone";
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (const int number : {SIGSEGV, SIGBUS, SIGHUP}) {
      struct sigaction action{};
      ::sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const auto before = handlers();
  const auto mmap_code = [] {
    return std::string(static_cast<const char*>(::dlsym(RTLD_NEXT, "munmap")), 16);
  };
  const std::string unpatched = mmap_code();
  EXPECT_TRUE(ucx_version().starts_with("1."));
  EXPECT_EQ(mmap_code(), unpatched);
  EXPECT_EQ(std::getenv("UCX_DEBUG_SIGNO"), nullptr);
  EXPECT_EQ(handlers(), before);
}

// Tests that fork come before those that start UCX's thread in this process.

TEST_F(Links, BreakOnceWhenThePeerIsKilledInMidTransfer) {
  std::mt19937 random(3);
  for (int repeat = 0; repeat < 5; ++repeat) {
    ChildRank child([](const rfUniqueId& id) {
      const auto mesh = join(id, 1, 2);
      Node node(*mesh, kHostLike);
      node.open();
      node.await();
      node.exchange(1 << 30, true);
    });
    const rfUniqueId id = make_unique_id("=lo");
    child.start(id);
    const auto mesh = join(id, 0, 2);
    Node node(*mesh, kHostLike);
    node.open();
    node.await();
    const int enough = 1 + static_cast<int>(random() % 30);
    ASSERT_TRUE(eventually([&] { return node.step(1 << 30) || node.arrivals > enough; }));
    child.kill();
    node.step(1 << 30);
    node.network->drain(ample());
    ASSERT_TRUE(eventually([&] { return !node.broken().empty(); }));
    EXPECT_EQ(node.broken(), "1: it exited or was killed;");
  }
}

TEST_F(Links, OutliveAStoppedPeer) {
  ChildRank child([](const rfUniqueId& id) {
    const auto mesh = join(id, 1, 2);
    Node node(*mesh, kHostLike);
    node.open();
    node.await();
    node.exchange(20, true);
    node.network->drain(ample());
  });
  const rfUniqueId id = make_unique_id("=lo");
  child.start(id);
  const auto mesh = join(id, 0, 2);
  Node node(*mesh, kHostLike);
  node.open();
  node.await();
  child.stop();
  node.step(20);
  EXPECT_TRUE(is_error(outcome_of([&] { node.network->drain(Deadline(0.2)); }), rfTimeout,
                       "rank 1 didn't confirm"));
  child.resume();
  node.exchange(20, false);
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(node.broken(), "");
}

TEST_F(Links, LeaveAStoppedPeerAllThatItNeeds) {
  constexpr InboxLayout kSmall{.pair_queues = 1, .channels = 1, .slot_bytes = 4096};
  ChildRank child([&](const rfUniqueId& id) {
    const auto mesh = join(id, 1, 2);
    Node node(*mesh, kSmall);
    node.open();
    node.await();
    for (uint32_t i = 0; i < kSlotsPerLink; ++i) {
      const Bytes wanted = sample_message(kSmall.slot_bytes, 0, i);
      if (node.receive(wanted.size()) != wanted) fail(rfInternalError, "message {} is wrong", i);
    }
  });
  const rfUniqueId id = make_unique_id("=lo");
  child.start(id);
  {
    const auto mesh = join(id, 0, 2);
    Node node(*mesh, kSmall);
    node.open();
    node.await();
    node.network->drain(ample());
    child.stop();
    node.step(kSlotsPerLink);
    node.network->drain(ample());
  }
  child.resume();
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(Links, WaitForALivingPeerHoweverLongItsReceiptTakes) {
  Pair pair;
  Node& sender = pair.connect().sender();
  Node& receiver = pair.receiver();
  sender.network->drain(ample());
  // The receiver's proxy applies the first message, and is then held up in telling its rank.
  receiver.held = true;
  const int before = receiver.arrivals;
  ASSERT_TRUE(sender.put(locator::in_slots(0), sender.slots(0).slot(0), 100));
  EXPECT_TRUE(eventually([&] { return receiver.arrivals > before; }));
  EXPECT_TRUE(is_error(outcome_of([&] { sender.network->drain(Deadline(2.4)); }), rfTimeout,
                       "rank 1 didn't confirm"));
  receiver.held = false;
  sender.network->drain(ample());
}

TEST_F(Links, CarryMessagesAndHeadersWithAndWithoutTheRanksHelp) {
  const std::vector<std::pair<InboxLayout, Knobs>> cases{
      {kHostLike, {}},
      {kGpuLike, {{"part", 6144}}},
      {kGpuLike, {{"streams", 2}}},
      {kGpuLike, {{"rma", 1}, {"flush_reads", 1}}}};
  for (const auto& each : cases) {
    const Meshes meshes = meet_as_threads(2);
    all_succeed(2, [&](int rank) {
      Node node(*meshes[rank], each.first, each.second);
      node.open();
      node.await();
      for (uint64_t call = 1; call <= 30; ++call) {
        const cpu::HeaderPlace place{HeaderKind::Call, 0, each.first.start + call};
        cpu::post_header<true>(node.port, node.connection(), place, {call, 7}, {call + rank, 9});
        ASSERT_TRUE(eventually([&] { return cpu::read_header(node.connection(), place).whole; }));
        const cpu::PeerHeader theirs = cpu::read_header(node.connection(), place);
        ASSERT_TRUE(theirs.signature == (Signature{call, 7}));
        ASSERT_EQ(theirs.offer.first, call + 1 - rank);
      }
      node.exchange(40, rank == 1);
      node.network->drain(ample());
      EXPECT_GT(node.arrivals, 0);
      EXPECT_EQ(node.network->traffic().reads_back != 0, each.second.contains("flush_reads"));
      EXPECT_EQ(node.broken(), "");
    });
  }
}

TEST_F(Links, LoseNothingToAPeerThatOpensLateAndOutlivesTheSender) {
  Pair pair;
  Node& early = pair.sender();
  Node& late = pair.receiver();
  early.open();
  early.step(kSlotsPerLink);
  EXPECT_TRUE(is_error(outcome_of([&] { early.await(Deadline(0.15)); }), rfTimeout, "rank 1"));

  late.open();
  early.network->drain(ample());
  early.network.reset();
  for (uint32_t i = 0; i < kSlotsPerLink; ++i) {
    const Bytes wanted = sample_message(kHostLike.slot_bytes, 0, i);
    EXPECT_TRUE(late.receive(wanted.size()) == wanted);
  }
  late.network->drain(ample());
  std::this_thread::sleep_for(2200ms);  // longer than a report of a break is held back
  EXPECT_EQ(late.broken(), "");
}

TEST_F(Links, CarryAMessageFromWhereverInAPageItLies) {
  constexpr size_t kPage = 4096;
  Bytes memory(4 * kPage);
  for (size_t i = 0; i < memory.size(); ++i) memory[i] = static_cast<std::byte>(1 + (i % 251));
  const std::byte* page = &memory[2 * kPage - reinterpret_cast<uintptr_t>(memory.data()) % kPage];
  Pair pair;
  Node& sender = pair.connect().sender();
  ASSERT_TRUE(sender.network->sends_from_addresses());
  uint32_t message = 0;
  for (const int shift : {-19, -18, 0, 12, 13}) {
    for (const size_t bytes : {100U, 5001U}) {
      const std::span lent(page + shift, bytes);
      const uint64_t slot = sender.slots(0).slot(message++);
      ASSERT_TRUE(eventually([&] { return sender.put(address_of(lent.data()), slot, bytes); }));
      EXPECT_TRUE(std::ranges::equal(pair.receiver().receive(bytes), lent))
          << bytes << " at " << shift;
      sender.flush();
    }
  }
}

TEST_F(Links, PutFromWindowToWindowInEachGeneration) {
  for (const Knobs& knobs : both_ways()) {
    Bytes source = sample_message(100'000, 0, 0);
    std::array<Bytes, 2> targets{Bytes(100'010), Bytes(100'010)};
    Pair pair(knobs);
    pair.connect();
    ASSERT_TRUE(pair.sender().network->expose(locator::in_window(1, 3, 0), source, false));
    for (uint32_t generation = 1; Bytes& target : targets) {
      const uint64_t window = locator::in_window(generation++, 5, 0);
      ASSERT_TRUE(pair.receiver().network->expose(window, target, false));
      ASSERT_TRUE(pair.sender().put(locator::in_window(1, 3, 0), window + 7, source.size()));
      pair.receiver().receive(0);
      pair.receiver().network->withdraw(5);
      Bytes wanted(7);
      wanted.insert(wanted.end(), source.begin(), source.end());
      wanted.resize(target.size());
      EXPECT_TRUE(target == wanted);
    }
    pair.sender().flush();
    EXPECT_EQ(pair.sender().network->traffic().bytes_into_buffers, 2 * source.size());
  }
}

TEST_F(Links, BreakOnAPutThatMissesItsWindow) {
  constexpr uint64_t kWindow = locator::in_window(2, 5, 0);
  constexpr size_t kSlots = size_t{kSlotsPerLink} * 2 * kHostLike.slot_bytes;
  struct Case {
    uint64_t source;
    uint64_t target;
  };
  const std::array cases{Case{locator::in_slots(0), kWindow + 1},
                         Case{locator::in_slots(0), locator::in_window(1, 5, 0)},
                         Case{locator::in_slots(0), locator::in_window(2, 6, 0)},
                         Case{locator::in_slots(0), locator::in_slots(kSlots - 4999)},
                         Case{locator::in_slots(kSlots - 4999), kWindow},
                         Case{kWindow, kWindow}};
  for (const Knobs& knobs : both_ways()) {
    for (const Case& bad : cases) {
      Bytes target(10'000, std::byte{1});
      Pair pair(knobs);
      pair.connect().receiver().network->expose(kWindow, std::span(target).first(5000), false);
      pair.sender().put(bad.source, bad.target, 5000);
      for (const auto& node : pair.nodes) {
        ASSERT_TRUE(eventually([&] { return !node->broken().empty(); }));
        EXPECT_NE(node->broken().find("window"), std::string::npos) << node->broken();
      }
      EXPECT_FALSE(pair.receiver().slots(0).arrival_of(0).holds());
      EXPECT_EQ(std::count(target.begin() + 5000, target.end(), std::byte{1}), 5000);
    }
  }
}

TEST_F(Links, TouchNoWindowOnceHalted) {
  constexpr uint64_t kWindow = locator::in_window(1, 0, 0);
  for (const Knobs& knobs : both_ways()) {
    const Bytes untouched(5000, std::byte{1});
    Bytes target = untouched;
    Pair pair(knobs);
    pair.connect().receiver().network->expose(kWindow, target, false);
    pair.sender().put(locator::in_slots(0), kWindow, target.size());  // now it has the key
    pair.receiver().receive(0);
    pair.receiver().network->halt();
    target = untouched;
    pair.sender().put(locator::in_slots(0), kWindow, target.size());
    pair.sender().flush();
    pair.receiver().network->progress(nullptr);
    pair.sender().network->drain(ample());
    EXPECT_TRUE(target == untouched);
    EXPECT_FALSE(pair.receiver().slots(0).arrival_of(1).holds());
  }
}

TEST_F(Links, FailAtCreationIfTheEndsDiffer) {
  Pair pair({}, kGpuLike);
  for (const auto& node : pair.nodes) node->open();
  for (const auto& node : pair.nodes) {
    EXPECT_TRUE(
        is_error(outcome_of([&] { node->await(); }), rfRemoteError, "differ in their slots"));
  }
}

TEST_F(Links, FailWithoutPrintingIfUcxHasNoDevice) {
  ::setenv("UCX_NET_DEVICES", "nothing0", 1);
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const Error error = outcome_of([&] {
    Pair pair;
    pair.sender().open();
    pair.sender().await();
  });
  EXPECT_EQ(testing::internal::GetCapturedStderr() + testing::internal::GetCapturedStdout(), "");
  ::unsetenv("UCX_NET_DEVICES");
  EXPECT_TRUE(is_error(error, rfRemoteError, "UCX cannot"));
}

TEST_F(Links, LeaveNoDescriptorOrThreadWhenDestroyedInMidTransfer) {
  const auto cycle = [](int steps) {
    const Meshes meshes = meet_as_threads(2);
    all_succeed(2, [&](int rank) {
      Node node(*meshes[rank], kHostLike);
      node.open();
      for (int i = 0; i < steps * (1 + rank); ++i) {
        node.step(1 << 30);
        node.network->progress(nullptr);
        std::this_thread::sleep_for(1ms);
      }
    });
  };
  cycle(20);
  const size_t descriptors = open_descriptors();
  const size_t threads = running_threads();
  for (int steps = 0; steps < 30; steps += 3) cycle(steps);
  EXPECT_EQ(open_descriptors(), descriptors);
  EXPECT_TRUE(eventually([&] { return running_threads() <= threads; }));
}

TEST_F(Links, ListUcxsTransportsOnTheChosenInterfaces) {
  ::setenv("RINGFENCE_SOCKET_IFNAME", "=lo", 1);
  ::setenv("RINGFENCE_IB_DISABLE", "1", 1);
  const std::vector<UcxTransport> transports = ucx_transports();
  ASSERT_EQ(transports.size(), 1);
  EXPECT_EQ(transports[0].transport + "/" + transports[0].device, "tcp/lo");
}

}  // namespace
}  // namespace rf::test
