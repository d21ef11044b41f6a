#include "tracker/allocations.hpp"

#include <algorithm>
#include <thread>
#include <vector>

#include "tracker/support.hpp"
#include "tracker/tracker.hpp"

namespace rf::test {
namespace {

using ::testing::HasSubstr;

std::string host_verdict(const void* pointer, size_t bytes) {
  static const Tracker tracker(kHost);
  return refusal([&] { return tracker.check("recvbuff", pointer, bytes, 1, Use::Write); });
}

TEST(Allocations, BoundsAreExactInsideAPage) {
  const AllocationPtr made = make_allocation(kHost, 100);
  EXPECT_EQ(host_verdict(made->data, 100), "accepted");
  EXPECT_EQ(host_verdict(made->data + 4, 97),
            "recvbuff needs 97 bytes, but its allocation ends after 96");
  EXPECT_THAT(host_verdict(made->data + 200, 1), HasSubstr("ends after 0"));
  EXPECT_EQ(find_allocation(made->data + 99), made);
  EXPECT_EQ(find_allocation(made->data + 100), nullptr);

  const PointerInfo info = describe_pointer(made->data + 50);
  EXPECT_EQ(info.base, made->data);
  EXPECT_EQ(info.bytes, 100U);
  EXPECT_EQ(info.id, made->id);
  release_allocation(made->data);
}

TEST(Allocations, FreedMemoryIsRefusedWhileTheLibraryStillHoldsIt) {
  const AllocationPtr held = make_allocation(kHost, 64);
  EXPECT_EQ(host_verdict(held->data, 64), "accepted");
  EXPECT_EQ(std::ranges::count(live_allocations(), held), 1);
  std::thread([&] { EXPECT_EQ(release_allocation(held->data), held); }).join();
  EXPECT_THAT(host_verdict(held->data, 64), HasSubstr("it was freed"));
  EXPECT_EQ(find_allocation(held->data), nullptr);
  EXPECT_EQ(std::ranges::count(live_allocations(), held), 0);
  EXPECT_EQ(describe_pointer(held->data).kind, rfMemoryUnmapped);
  EXPECT_TRUE(any_released());
}

TEST(Allocations, TheLastHolderGivesTheMemoryBack) {
  std::byte* data = make_allocation(kHost, 64)->data;
  release_allocation(data);
  EXPECT_NE(::msync(data, 1, MS_ASYNC), 0);
  EXPECT_FALSE(find_bounds(reinterpret_cast<uintptr_t>(data)).has_value());
  EXPECT_FALSE(any_released());
}

TEST(Allocations, AnAddressAllocatedAgainHasItsNewSizeAndId) {
  AllocationPtr first = make_allocation(kHost, 1000);
  const std::byte* address = first->data;
  const uint64_t id = first->id;
  EXPECT_EQ(host_verdict(address, 1000), "accepted");
  first.reset();
  release_allocation(address);

  const AllocationPtr second = make_allocation(kHost, 500);
  EXPECT_NE(second->id, id);
  EXPECT_THAT(host_verdict(second->data, 1000), HasSubstr("ends after 500"));
  EXPECT_NE(host_verdict(address, 1000), "accepted");
  release_allocation(second->data);
}

TEST(Allocations, OnlyTheStartOfALiveAllocationCanBeReleased) {
  const auto release = [](const void* data) {
    return refusal([&] { return release_allocation(data); }, rfInvalidArgument);
  };
  const AllocationPtr made = make_allocation(kHost, 64);
  EXPECT_THAT(release(&made), HasSubstr("isn't from rfMemAlloc"));
  EXPECT_THAT(release(made->data + 8), HasSubstr("8 bytes into"));
  EXPECT_EQ(release(made->data), "accepted");
  EXPECT_THAT(release(made->data), HasSubstr("already freed"));
}

TEST(Allocations, ImpossibleSizesAreRefused) {
  for (const size_t bytes : {size_t{0}, SIZE_MAX}) {
    EXPECT_THAT(refusal([&] { return make_allocation(kHost, bytes); }, rfInvalidArgument),
                HasSubstr("the size must be"));
  }
  EXPECT_THAT(refusal([] { return make_allocation(kHost, kMaxBufferBytes); }, rfSystemError),
              HasSubstr("this machine has"));
}

TEST(Allocations, ThreadsAllocateCheckAndFreeAtOnce) {
  std::vector<std::jthread> threads;
  for (size_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([thread] {
      for (size_t round = 1; round <= 200; ++round) {
        const size_t bytes = 4 * round + thread;
        const std::byte* data = make_allocation(kHost, bytes)->data;
        EXPECT_EQ(host_verdict(data, bytes), "accepted");
        EXPECT_THAT(host_verdict(data, bytes + 1), HasSubstr(text("ends after {}", bytes)));
        release_allocation(data);
      }
    });
  }
}

}  // namespace
}  // namespace rf::test
