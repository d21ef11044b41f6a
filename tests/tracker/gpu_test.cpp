// The tracker against a real GPU runtime.
#include "platform/gpu.hpp"

#include <vector>

#include "platform/odd_memory.hpp"
#include "tracker/allocations.hpp"
#include "tracker/support.hpp"
#include "tracker/tracker.hpp"

namespace rf::test {
namespace {

using ::testing::HasSubstr;

class TrackerOnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (gpu::device_count() == 0) GTEST_SKIP() << gpu::why_no_device();
    gpu::set_device(0);
  }
  static std::string verdict(const void* pointer, size_t bytes, Use use = Use::Write,
                             int rank = 0) {
    return refusal([&] { return Tracker(rank).check("recvbuff", pointer, bytes, 1, use); });
  }
  static void expect_exact_bounds(const std::byte* data, size_t bytes, rfMemoryKind_t kind) {
    EXPECT_EQ(verdict(data, bytes), "accepted");
    EXPECT_EQ(verdict(data + bytes - 1, 1), "accepted");
    EXPECT_THAT(verdict(data + 4, bytes), HasSubstr(text("ends after {}", bytes - 4)));
    const PointerInfo info = describe_pointer(data + 4);
    EXPECT_EQ(info.kind, kind);
    EXPECT_EQ(info.base, data);
    EXPECT_EQ(info.bytes, bytes);
    EXPECT_TRUE(info.readable && info.writable);
  }
};

TEST_F(TrackerOnGpu, DeviceMemoryHasExactBounds) {
  for (const size_t bytes : {size_t{12}, size_t{4194308}}) {
    const gpu::Memory memory = gpu::allocate(bytes);
    expect_exact_bounds(memory.get(), bytes, rfMemoryDevice);
    EXPECT_EQ(describe_pointer(memory.get()).device, 0);
    EXPECT_TRUE(describe_pointer(memory.get()).exportable);
  }
}

TEST_F(TrackerOnGpu, FreedMemoryIsRefusedAndItsSuccessorHasAnotherId) {
  gpu::Memory memory = gpu::allocate(1 << 22);
  const std::byte* address = memory.get();
  const uint64_t id = describe_pointer(address).id;
  memory.reset();
  EXPECT_THAT(verdict(address, 8), HasSubstr("freed"));
  memory = gpu::allocate(1 << 21);
  EXPECT_NE(verdict(address, 1 << 22), "accepted");
  EXPECT_NE(describe_pointer(memory.get()).id, id);
}

TEST_F(TrackerOnGpu, PageableMemoryIsRefused) {
  std::vector<char> pageable(4096);
  EXPECT_THAT(verdict(pageable.data(), 8), HasSubstr("pageable host memory, which GPU 0 cannot"));
  EXPECT_EQ(describe_pointer(pageable.data()).kind, rfMemoryPageable);
}

TEST_F(TrackerOnGpu, PinnedMemoryServesBothKindsOfRank) {
  const gpu::Memory memory = gpu::allocate_pinned(1 << 16);
  expect_exact_bounds(memory.get(), 1 << 16, rfMemoryPinned);
  EXPECT_EQ(verdict(memory.get(), 1 << 16, Use::Write, kHost), "accepted");
}

TEST_F(TrackerOnGpu, ManagedMemoryServesBothKindsOfRank) {
  const gpu::Memory memory = gpu::allocate_managed(1 << 16);
  expect_exact_bounds(memory.get(), 1 << 16, rfMemoryManaged);
  EXPECT_EQ(verdict(memory.get(), 1 << 16, Use::Write, kHost), "accepted");
}

TEST_F(TrackerOnGpu, RegisteredMemoryIsUsedAtItsDeviceAddress) {
  const Pages pages("www");
  gpu::Memory pinned = gpu::pin(pages.data(), 2 * kPage);
  expect_exact_bounds(pages.data(), 2 * kPage, rfMemoryPinned);
  for (const std::byte* alias : {pages.data(), pinned.get()}) {
    EXPECT_EQ(Tracker(0).check("recvbuff", alias + 8, 8, 1, Use::Write).data(), pinned.get() + 8);
  }
  pinned.reset();
  EXPECT_THAT(verdict(pages.data(), 8), HasSubstr("pageable"));
}

TEST_F(TrackerOnGpu, AHostRankIsRefusedDeviceMemory) {
  const gpu::Memory memory = gpu::allocate(4096);
  EXPECT_THAT(verdict(memory.get(), 8, Use::Read, kHost), HasSubstr("device memory of GPU 0"));
}

TEST_F(TrackerOnGpu, OwnAllocationsAreRefusedOnceReleased) {
  const AllocationPtr held = make_allocation(0, 1000);
  expect_exact_bounds(held->data, 1000, rfMemoryDevice);
  EXPECT_EQ(describe_pointer(held->data).id, held->id);
  EXPECT_THAT(verdict(held->data, 8, Use::Read, kHost), HasSubstr("device memory of GPU 0"));
  release_allocation(held->data);
  EXPECT_THAT(verdict(held->data, 8), HasSubstr("freed"));
}

TEST_F(TrackerOnGpu, StreamOrderedMemoryHasExactBounds) {
  const gpu::Memory memory = allocate_stream_ordered(1 << 20);
  if (!memory) GTEST_SKIP() << "this runtime has no memory pools";
  expect_exact_bounds(memory.get(), 1 << 20, rfMemoryDevice);
}

TEST_F(TrackerOnGpu, VirtualMemoryRunsOnUntilAHoleOrItsEnd) {
  const gpu::Memory memory =
      map_virtual({Part::Mapped, Part::Mapped, Part::Hole, Part::Mapped, Part::Hole});
  if (!memory) GTEST_SKIP() << "this runtime has no virtual memory";
  const std::byte* data = memory.get();
  EXPECT_EQ(verdict(data + 8, 2 * kPartBytes - 8), "accepted");
  EXPECT_THAT(verdict(data, 4 * kPartBytes), HasSubstr(text("ends after {}", 2 * kPartBytes)));
  EXPECT_THAT(verdict(data + 2 * kPartBytes, 8), HasSubstr("unmapped"));
  EXPECT_EQ(verdict(data + 3 * kPartBytes, kPartBytes), "accepted");
  EXPECT_THAT(verdict(data + 3 * kPartBytes, kPartBytes + 1), HasSubstr("ends after"));
  EXPECT_FALSE(describe_pointer(data).exportable);
}

TEST_F(TrackerOnGpu, EachMappingOfVirtualMemoryHasItsOwnRights) {
  const gpu::Memory memory = map_virtual({Part::Mapped, Part::ReadOnly, Part::NoAccess});
  if (!memory) GTEST_SKIP() << "this runtime has no virtual memory";
  const std::byte* data = memory.get();
  EXPECT_EQ(verdict(data, 2 * kPartBytes, Use::Read), "accepted");
  EXPECT_THAT(verdict(data, 2 * kPartBytes), HasSubstr(text("read-only after {}", kPartBytes)));
  EXPECT_THAT(verdict(data, 3 * kPartBytes, Use::Read), HasSubstr("no access"));
}

TEST_F(TrackerOnGpu, AnotherGpusMemoryIsAcceptedOnceItCanBeReached) {
  const int owner = gpu::device_count() - 1;
  if (owner == 0) GTEST_SKIP() << "needs two GPUs";
  const AllocationPtr far = make_allocation(owner, 1 << 22);
  // A runtime may map memory for peers unasked.
  const std::string before = verdict(far->data, 8);
  if (before != "accepted") {
    EXPECT_THAT(before, HasSubstr(text("memory of GPU {}, which GPU 0 cannot reach", owner)));
  }
  const bool reachable = gpu::enable_peer_access(0, owner);
  if (reachable) {
    EXPECT_EQ(verdict(far->data, 8), "accepted");
  }
  EXPECT_EQ(describe_pointer(far->data).device, owner);
  release_allocation(far->data);
}

}  // namespace
}  // namespace rf::test
