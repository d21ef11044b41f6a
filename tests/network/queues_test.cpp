// The request queue and the pool, which need no network.
#include <algorithm>
#include <thread>

#include "bootstrap/meshes.hpp"
#include "transport/network/pool.hpp"
#include "transport/one_sided.hpp"

namespace rf::test {
namespace {

TEST(RequestQueue, KeepsEveryRequestInOrderWhenFullAndAcrossTheWrapAround) {
  constexpr uint32_t kFirst = 0U - 2 * RequestQueue::kEntries;
  constexpr uint32_t kRequests = 5 * RequestQueue::kEntries;
  const auto queue = std::make_unique<RequestQueue>();
  queue->popped = kFirst;
  for (auto& entry : queue->entries) {
    std::ranges::fill(entry.word, tagged(0, RequestQueue::lap_of(kFirst - 1)));
  }
  Tickets tickets{kFirst, kFirst};
  const uint32_t stop = 0;
  const Port port{{}, nullptr, queue.get(), &tickets, &stop};
  const auto source = [](uint32_t i) { return locator::in_window(kLastGeneration - i, 1023, i); };
  const auto target = [](uint32_t i) { return locator::in_window(i, 1, (uint64_t{1} << 37) - 1); };
  const std::jthread pusher([&] {
    for (uint32_t i = 0; i < kRequests; ++i) {
      cpu::push(port, NetworkRequest::put(kMaxRanks - 1, 71, source(i), target(i), ~i, 8188, i));
    }
  });
  ASSERT_TRUE(eventually([&] {
    return has_tag(cpu::poll(&queue->entries[RequestQueue::kEntries - 1].word[5]),
                   RequestQueue::lap_of(kFirst));
  }));
  for (uint32_t i = 0; i < kRequests; ++i) {
    NetworkRequest got{};
    while (!queue->pop(got)) std::this_thread::yield();
    EXPECT_TRUE(got.kind() == NetworkRequest::Kind::Put && got.peer() == kMaxRanks - 1 &&
                got.queue() == 71 && got.source() == source(i) && got.target() == target(i) &&
                got.bytes() == ~i && got.at() == 8188 && got.value() == i)
        << i;
  }
}

TEST(RequestQueue, AStopEndsTheWaitForRoom) {
  const auto queue = std::make_unique<RequestQueue>();
  Tickets tickets{RequestQueue::kEntries, 0};
  const uint32_t stop = 1;
  cpu::push({{}, nullptr, queue.get(), &tickets, &stop}, NetworkRequest{{1, 1, 1, 1, 1, 1}});
  EXPECT_EQ(queue->entries[0].word[0], 0);
}

size_t size_in(const ConnectionMemory& memory) {
  return memory.control.size() + memory.slots.size();
}

TEST(ConnectionPool, HoldsAtMost2MiBForAPeerAnd256MiBInAll) {
  for (const InboxLayout layout : {InboxLayout{1, 1, 1 << 20}, InboxLayout{8, 16, 65536}}) {
    for (const int ranks : {16, 256, 5120}) {
      ConnectionPool pool(layout, ranks, kHost, false);
      size_t total = ConnectionPool::kNeighbourBytes;
      for (int peer = 1; peer < ranks; ++peer) {
        const size_t bytes = size_in(pool.take(peer, false));
        ASSERT_LE(bytes, 2 << 20);
        ASSERT_TRUE(peer > 32 || bytes > 1 << 20) << "the first peers get large slots";
        total += bytes;
      }
      EXPECT_LE(total, 256 << 20);
    }
  }
}

TEST(ConnectionPool, RefusesPeersPastItsLimit) {
  ConnectionPool pool({8, 16, 65536}, kMaxRanks, kHost, false);
  int peers = 0;
  const Error error = outcome_of([&] {
    for (; peers < kMaxRanks; ++peers) pool.take(peers, false);
  });
  EXPECT_TRUE(is_error(error, rfInvalidUsage, "which is the limit"));
  EXPECT_EQ(peers, 12'320);
}

}  // namespace
}  // namespace rf::test
