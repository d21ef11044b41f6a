// Links over the real UCX, on loopback.
#include "transport/network.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <random>
#include <thread>

#include "bootstrap/meshes.hpp"
#include "network/ends.hpp"
#include "transport/network_support.hpp"

namespace rf::test {
namespace {

using namespace std::chrono_literals;

constexpr InboxLayout kGpuLike{
    .pair_queues = 1, .channels = 4, .slot_bytes = 65536, .start = 0xfffffffb};
constexpr InboxLayout kHostLike{.pair_queues = 1, .channels = 1, .slot_bytes = 512 << 10};

/// One of two ranks.
class Node {
 public:
  Node(Mesh& mesh, const InboxLayout& layout, bool pairs_only = false)
      : end(layout, pairs_only), peer_(1 - mesh.rank()), pairs_only_(pairs_only) {
    const auto record_broken = [this](int peer, const std::string& cause) {
      const std::scoped_lock lock(mutex_);
      broken_ += text("{}: {};", peer, cause);
    };
    network = std::make_unique<Network>(
        mesh, Network::Options{layout, "=lo", "", [this] { ++arrivals; }, record_broken});
  }
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() { network.reset(); }

  void open() { network->open(peer_, end.in(), end.out(), pairs_only_); }
  void await(const Deadline& deadline = ample()) { network->await({&peer_, 1}, deadline); }
  void exchange(uint32_t count, bool helps) {
    const auto step = [&] {
      network->rouse();
      while (helps && network->progress()) {
      }
      return end.exchange(count);
    };
    if (!eventually(step)) fail(rfTimeout, "the exchange is stuck: {}", broken());
  }
  std::string broken() {
    const std::scoped_lock lock(mutex_);
    return broken_;
  }

  End end;
  std::atomic<int> arrivals = 0;
  std::unique_ptr<Network> network;

 private:
  int peer_;
  bool pairs_only_;
  std::mutex mutex_;
  std::string broken_;
};

class Links : public testing::Test {
 protected:
  void SetUp() override {
    if (RF_TEST_UCX == 0) GTEST_SKIP() << "this build has no UCX";
  }
};

TEST(NoUcx, RefusesSeveralNodesWithTheRemedy) {
  if (RF_TEST_UCX != 0) GTEST_SKIP() << "this build has UCX";
  const Meshes meshes = meet_as_threads(1);
  EXPECT_TRUE(is_error(outcome_of([&] { Network(*meshes[0], {}); }), rfUnsupported, "libucx-dev"));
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
      node.exchange(1 << 30, true);
    });
    const rfUniqueId id = make_unique_id("=lo");
    child.start(id);
    const auto mesh = join(id, 0, 2);
    Node node(*mesh, kHostLike);
    node.open();
    node.await();
    const int enough = 1 + static_cast<int>(random() % 30);
    ASSERT_TRUE(eventually([&] { return node.end.exchange(1 << 30) || node.arrivals > enough; }));
    child.kill();
    node.end.exchange(1 << 30);
    node.network->flush(ample());
    ASSERT_TRUE(eventually([&] { return !node.broken().empty(); }));
    EXPECT_EQ(node.broken(), "1: it exited or was killed;");
  }
}

TEST_F(Links, OutliveAStoppedPeer) {
  ChildRank child([](const rfUniqueId& id) {
    const auto mesh = join(id, 1, 2);
    Node node(*mesh, kHostLike);
    node.open();
    node.exchange(20, true);
    node.network->flush(ample());
  });
  const rfUniqueId id = make_unique_id("=lo");
  child.start(id);
  const auto mesh = join(id, 0, 2);
  Node node(*mesh, kHostLike);
  node.open();
  node.await();
  child.stop();
  node.end.exchange(20);
  EXPECT_TRUE(is_error(outcome_of([&] { node.network->flush(Deadline(0.2)); }), rfTimeout,
                       "rank 1 didn't confirm"));
  child.resume();
  node.exchange(20, false);
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(node.broken(), "");
}

TEST_F(Links, MirrorMessagesAndNotesWithAndWithoutTheRanksHelp) {
  for (const InboxLayout& layout : {kGpuLike, kHostLike}) {
    const Meshes meshes = meet_as_threads(2);
    all_succeed(2, [&](int rank) {
      Node node(*meshes[rank], layout);
      node.open();
      node.await();
      for (uint64_t call = 0; call < 30; ++call) {
        const auto kind = static_cast<HeaderKind>(call % kHeaderKinds);
        node.end.post(kind, call + rank);
        std::optional<uint64_t> theirs;
        ASSERT_TRUE(eventually([&] { return (theirs = node.end.read(kind)).has_value(); }));
        ASSERT_EQ(*theirs, call + 1 - rank);
      }
      node.exchange(40, rank == 1);
      node.network->flush(ample());
      EXPECT_GT(node.arrivals, 0);
      EXPECT_EQ(node.broken(), "");
    });
  }
}

TEST_F(Links, LoseNothingToAPeerThatOpensLateAndOutlivesTheSender) {
  const Meshes meshes = meet_as_threads(2);
  Node early(*meshes[0], kHostLike, true);
  early.open();
  for (uint32_t i = 0; i < kSlotsPerLink; ++i) early.end.send(0, sample_message(kHostLike, 0, i));
  EXPECT_TRUE(is_error(outcome_of([&] { early.await(Deadline(0.15)); }), rfTimeout, "rank 1"));

  Node late(*meshes[1], kHostLike, true);
  late.open();
  early.network->flush(ample());
  early.network.reset();
  for (uint32_t i = 0; i < kSlotsPerLink; ++i) {
    EXPECT_TRUE(late.end.receive(0) == sample_message(kHostLike, 0, i));
  }
  late.await();
  late.network->flush(ample());
  std::this_thread::sleep_for(1200ms);  // longer than a report of a break is held back
  EXPECT_EQ(late.broken(), "");
}

TEST_F(Links, SendALentMessageFromWhereItLiesUnlessItIsRecalled) {
  const Meshes meshes = meet_as_threads(2);
  Node sender(*meshes[0], kHostLike);
  Node receiver(*meshes[1], kHostLike);
  sender.open();
  receiver.open();
  sender.await();
  const Bytes lent = sample_message(kHostLike, 0, 0);
  const Bytes in_slot(lent.size());
  Network& network = *sender.network;
  ASSERT_TRUE(network.borrows());

  network.lend(1, 0, 0, lent.data());
  EXPECT_TRUE(network.has_loans());
  sender.end.send(0, in_slot);
  std::optional<Bytes> received;
  ASSERT_TRUE(eventually([&] { return (received = receiver.end.receive(0)).has_value(); }));
  EXPECT_TRUE(received == lent);
  ASSERT_TRUE(eventually([&] { return !network.has_loans(); }));

  network.lend(1, 0, 1, lent.data());
  network.recall();
  sender.end.send(0, in_slot);
  EXPECT_TRUE(is_error(outcome_of([&] { network.flush(Deadline(0.2)); }), rfTimeout, "rank 1"));
  EXPECT_FALSE(receiver.end.receive(0));
}

TEST_F(Links, CarryAMessageWhereverInAPageItStarts) {
  const Meshes meshes = meet_as_threads(2);
  constexpr size_t kPage = 4096;
  Bytes memory(4 * kPage);
  for (size_t i = 0; i < memory.size(); ++i) memory[i] = static_cast<std::byte>(1 + (i % 251));
  const std::byte* page = &memory[2 * kPage - reinterpret_cast<uintptr_t>(memory.data()) % kPage];
  Node sender(*meshes[0], kHostLike);
  Node receiver(*meshes[1], kHostLike);
  sender.open();
  receiver.open();
  sender.await();
  uint32_t message = 0;
  for (const int shift : {-19, -18, 0, 12, 13}) {
    for (const size_t bytes : {100U, 5001U}) {
      const std::span lent(page + shift, bytes);
      sender.network->lend(1, 0, message++, lent.data());
      ASSERT_TRUE(eventually([&] { return sender.end.send(0, Bytes(bytes)); }));
      std::optional<Bytes> received;
      ASSERT_TRUE(eventually([&] { return (received = receiver.end.receive(0)).has_value(); }));
      EXPECT_TRUE(std::ranges::equal(*received, lent)) << bytes << " bytes at " << shift;
    }
  }
}

TEST_F(Links, WorkWithMessagesThatUcxSplitsOrFetchesItself) {
  // With a transport besides TCP, as with RDMA, whole messages are left to UCX's own protocols.
  ::setenv("UCX_TLS", "tcp,self", 1);
  ::setenv("UCX_RNDV_THRESH", "300000", 1);
  const Meshes meshes = meet_as_threads(2);
  all_succeed(2, [&](int rank) {
    Node node(*meshes[rank], kHostLike);
    node.open();
    node.exchange(20, true);
    node.network->flush(ample());
  });
  ::unsetenv("UCX_TLS");
  ::unsetenv("UCX_RNDV_THRESH");
}

TEST_F(Links, FailAtCreationIfTheEndsDiffer) {
  const Meshes meshes = meet_as_threads(2);
  std::array<Node, 2> nodes{Node(*meshes[0], kHostLike), Node(*meshes[1], kGpuLike)};
  for (Node& node : nodes) node.open();
  for (Node& node : nodes) {
    EXPECT_TRUE(
        is_error(outcome_of([&] { node.await(); }), rfRemoteError, "differ in their slots"));
  }
}

TEST_F(Links, FailWithoutPrintingIfUcxHasNoDevice) {
  const Meshes meshes = meet_as_threads(2);
  ::setenv("UCX_NET_DEVICES", "nothing0", 1);
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  Node node(*meshes[0], kHostLike);
  node.open();
  const Error error = outcome_of([&] { node.await(); });
  node.network.reset();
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
        node.end.exchange(1 << 30);
        node.network->progress();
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
  const std::vector<UcxTransport> transports = ucx_transports();
  ASSERT_EQ(transports.size(), 1);
  EXPECT_EQ(transports[0].transport + "/" + transports[0].device, "tcp/lo");
}

}  // namespace
}  // namespace rf::test
