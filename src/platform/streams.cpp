// Streams, events, and the kernels and profiler ranges that go on them.
#include <array>

#include "base/error.hpp"
#include "platform/gpu.hpp"
#include "platform/owned.hpp"
#include "platform/vendor.hpp"

namespace rf::gpu {
namespace {

hipStream_t native(StreamRef stream) { return static_cast<hipStream_t>(stream); }
hipEvent_t native(const Event& event) { return static_cast<hipEvent_t>(event.get()); }

const vendor::ProfilerHooks& profiler() {
  static const vendor::ProfilerHooks hooks = vendor::find_profiler();
  return hooks;
}

}  // namespace

Stream make_stream() {
  const DeviceScope scope(current_device());
  hipStream_t stream = nullptr;
  check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking), "creating a stream");
  return own(stream, [](hipStream_t owned) { succeeded(hipStreamDestroy(owned)); });
}

Stream make_side_stream() {
  const DeviceScope scope(current_device());
  int least = 0;
  int greatest = 0;
  check(hipDeviceGetStreamPriorityRange(&least, &greatest), "asking for a stream's priorities");
  hipStream_t stream = nullptr;
  check(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, least), "creating a stream");
  return own(stream, [](hipStream_t owned) { succeeded(hipStreamDestroy(owned)); });
}

Event make_event(bool timed) {
  const DeviceScope scope(current_device());
  hipEvent_t event = nullptr;
  check(hipEventCreateWithFlags(&event, timed ? hipEventDefault : hipEventDisableTiming),
        "creating an event");
  return own(event, [](hipEvent_t owned) { succeeded(hipEventDestroy(owned)); });
}

void record(const Event& event, StreamRef stream) {
  check(hipEventRecord(native(event), native(stream)), "recording an event");
}

void wait(StreamRef stream, const Event& event) {
  check(hipStreamWaitEvent(native(stream), native(event), 0), "making a stream wait for an event");
}

void synchronize(StreamRef stream) {
  check(hipStreamSynchronize(native(stream)), "waiting for a stream");
}

bool is_idle(StreamRef stream) {
  const hipError_t status = hipStreamQuery(native(stream));
  if (succeeded(status)) return true;
  if (status != hipErrorNotReady) fail_call(status, "asking whether a stream is idle");
  return false;
}

double seconds_between(const Event& start, const Event& stop) {
  float milliseconds = 0;
  check(hipEventElapsedTime(&milliseconds, native(start), native(stop)), "timing two events");
  return static_cast<double>(milliseconds) / 1e3;
}

void copy(void* to, const void* from, size_t bytes, StreamRef stream) {
  if (bytes == 0) return;
  check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, native(stream)), "copying memory");
}

void set_bytes(void* at, uint8_t value, size_t bytes, StreamRef stream) {
  if (bytes == 0) return;
  check(hipMemsetAsync(at, value, bytes, native(stream)), "filling memory");
}

int load(Kernel kernel, int threads) {
  const int device = current_device();
  vendor::require_code(device, false);
  const CaptureRelaxed relaxed;
  hipFuncAttributes attributes{};
  const hipError_t status = hipFuncGetAttributes(&attributes, kernel);
  if (!succeeded(status)) {
    vendor::require_code(
        device, status == hipErrorNoBinaryForGpu || status == hipErrorInvalidDeviceFunction);
    fail_call(status, text("loading a kernel on GPU {}", device));
  }
  int blocks = 0;
  check(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0),
        "asking how many blocks a GPU holds");
  if (blocks < 1) fail(rfUnsupported, "GPU {} cannot hold a block of {} threads", device, threads);
  return blocks;
}

void launch(Kernel kernel, unsigned blocks_x, unsigned blocks_y, unsigned threads,
            const void* argument, StreamRef stream, bool overlap) {
  std::array<void*, 1> arguments{const_cast<void*>(argument)};
  const dim3 blocks(blocks_x, blocks_y);
  check(vendor::launch(kernel, blocks, threads, arguments.data(), native(stream), overlap),
        "launching a kernel on the given stream");
}

bool profiler_attached() { return profiler().push != nullptr; }

ProfilerRange::ProfilerRange(const std::string& name) { profiler().push(name.c_str()); }

ProfilerRange::~ProfilerRange() { profiler().pop(); }

}  // namespace rf::gpu
