// Keeps a rank's launches in order across streams and graphs, at no cost while it stays on one
// stream.
//
// Each launch leaves its ticket in device memory, and a launch on another stream goes behind a gate
// kernel that waits for it. An event would have to be recorded after every launch instead, since
// the earlier stream may be gone by the time that the next is known. The host doesn't see a graph
// being replayed, so from the first capture on, an event does order everything.
#pragma once

#include <atomic>
#include <mutex>

#include "base/patience.hpp"
#include "executor/gpu/work.hpp"
#include "platform/gpu.hpp"

namespace rf {

class Ordering {
 public:
  explicit Ordering(kernels::State* state);

  /// These two go around the launches of a call. `capture` is the stream's capture_id.
  void before(gpu::StreamRef stream, uint64_t capture);
  void after(gpu::StreamRef stream, uint64_t capture);

  uint32_t next_ticket(uint64_t capture);
  /// Whichever thread launches the Work with that ticket says so.
  void launched(uint32_t ticket);

  /// Any thread may call these. They use a stream of their own.
  bool quiesce(const Patience& patience);
  void write(void* device_address, const void* value, size_t bytes);
  [[nodiscard]] gpu::StreamRef own_stream() const { return own_stream_.get(); }

 private:
  void gate(gpu::StreamRef stream);

  kernels::State* state_;
  gpu::Stream own_stream_ = gpu::make_stream();
  gpu::Event latest_ = gpu::make_event();
  gpu::Event latest_captured_ = gpu::make_event();
  std::mutex reading_;
  gpu::Memory read_back_;

  uint32_t issued_ = 0;
  // They order nothing but themselves.
  std::atomic<uint32_t> launched_{0};
  std::atomic<bool> by_event_{false};
  uint64_t stream_ = 0;
  uint64_t capture_ = 0;
  gpu::StreamRef captured_stream_ = nullptr;
  void* record_node_ = nullptr;
};

}  // namespace rf
