// The platform layer against a real GPU runtime.
#include "platform/runtime.hpp"

#include <gmock/gmock.h>

#include <thread>
#include <vector>

#include "base/error.hpp"
#include "base/shared_memory.hpp"
#include "platform/append.hpp"
#include "platform/gpu.hpp"
#include "platform/pointer.hpp"

namespace rf::gpu {
namespace {

class PlatformOnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (device_count() == 0) GTEST_SKIP() << why_no_device();
    set_device(0);
    ASSERT_GT(load(test::append_kernel(), 64), 0);
  }
  static void append(const Memory& number, uint64_t digit, const Stream& stream) {
    const test::Append work{reinterpret_cast<uint64_t*>(number.get()), digit};
    launch(test::append_kernel(), 2, 3, 64, &work, stream.get());
  }
  static uint64_t value(const void* number) { return *static_cast<const uint64_t*>(number); }
};

TEST_F(PlatformOnGpu, EachDeviceIsFoundByItsUuid) {
  EXPECT_TRUE(runtime_started());
  for (int device = 0; device < device_count(); ++device) {
    const DeviceInfo& info = device_info(device);
    EXPECT_EQ(find_device(info.uuid), device);
    EXPECT_THAT(info.pci_address, ::testing::MatchesRegex("[0-9a-f]{4,}:[0-9a-f]{2}:..\\.[0-7]"));
    EXPECT_THAT(info.wave_size, ::testing::AnyOf(32, 64));
    EXPECT_GT(info.processors, 0);
    EXPECT_GE(info.clock_hz, 1'000'000U);
  }
  EXPECT_TRUE(device_info(0).has_code);
}

TEST_F(PlatformOnGpu, AScopeWorksOnANewThreadAndRestoresTheDevice) {
  const int last = device_count() - 1;
  std::thread([last] {
    {
      const DeviceScope scope(last);
      EXPECT_EQ(current_device(), last);
      const Memory memory = allocate(64);
      EXPECT_EQ(query_pointer(reinterpret_cast<uintptr_t>(memory.get()), last).owner, last);
    }
    EXPECT_EQ(current_device(), 0);
  }).join();
}

TEST_F(PlatformOnGpu, FailuresLeaveNoErrorBehind) {
  EXPECT_THROW(allocate(kMaxBufferBytes), Error);
  EXPECT_EQ(hipGetLastError(), hipSuccess);
  EXPECT_THROW(set_device(device_count()), Error);
  EXPECT_EQ(hipGetLastError(), hipSuccess);
  std::vector<char> pageable(64);
  EXPECT_EQ(query_pointer(reinterpret_cast<uintptr_t>(pageable.data()), 0).kind, rfMemoryUnmapped);
  EXPECT_EQ(hipGetLastError(), hipSuccess);
  EXPECT_EQ(export_memory(pageable.data()), std::nullopt);
  EXPECT_EQ(hipGetLastError(), hipSuccess);
}

TEST_F(PlatformOnGpu, AnEventOrdersTwoStreams) {
  const Memory number = allocate_pinned(8);
  const Stream first = make_stream();
  const Stream second = make_side_stream();
  const Event event = make_event();
  EXPECT_NE(stream_id(first.get()), stream_id(second.get()));
  append(number, 1, first);
  record(event, first.get());
  wait(second.get(), event);
  append(number, 2, second);
  synchronize(second.get());
  EXPECT_TRUE(is_idle(second.get()));
  EXPECT_EQ(value(number.get()), 12U);
}

TEST_F(PlatformOnGpu, MemoryPinnedTwiceStaysPinnedUntilBothLetGo) {
  const SharedMemory shared = SharedMemory::create(1 << 16);
  Memory first = pin(shared.data(), shared.size());
  const Memory second = pin(shared.data(), shared.size());
  first.reset();
  const Stream stream = make_stream();
  append(second, 7, stream);
  synchronize(stream.get());
  EXPECT_EQ(value(shared.data()), 7U);
}

TEST_F(PlatformOnGpu, CoherentMemoryCanBeWrittenAndExported) {
  const Memory memory = allocate_coherent(1 << 21);
  if (!memory) GTEST_SKIP() << "this GPU has no fine-grained memory";
  const Stream stream = make_stream();
  uint64_t number = 4;
  copy(memory.get(), &number, 8, stream.get());
  append(memory, 2, stream);
  copy(&number, memory.get(), 8, stream.get());
  synchronize(stream.get());
  EXPECT_EQ(number, 42U);
  EXPECT_NE(export_memory(memory.get()), std::nullopt);
  EXPECT_EQ(export_memory(memory.get() + 8), std::nullopt);
}

TEST_F(PlatformOnGpu, AReplayWaitsForAndRecordsAnOutsideEvent) {
  const Memory number = allocate_pinned(8);
  const Stream captured = make_stream();
  const Stream plain = make_stream();
  const Event latest = make_event();
  record(latest, plain.get());
  EXPECT_EQ(capture_id(captured.get()), 0U);

  begin_capture(captured.get());
  EXPECT_NE(capture_id(captured.get()), 0U);
  wait_in_replay(captured.get(), latest);
  append(number, 2, captured);
  void* node = record_in_replay(captured.get(), latest, nullptr);
  append(number, 3, captured);
  EXPECT_EQ(record_in_replay(captured.get(), latest, node), node);
  EXPECT_EQ(record_in_replay(captured.get(), latest, node), node);
  const Graph graph = end_capture(captured.get());

  for (int round = 0; round < 2; ++round) {
    append(number, 1, plain);
    record(latest, plain.get());
    replay(graph, captured.get());
    wait(plain.get(), latest);
  }
  append(number, 4, plain);
  synchronize(plain.get());
  synchronize(captured.get());
  EXPECT_EQ(value(number.get()), 1231234U);
}

}  // namespace
}  // namespace rf::gpu
