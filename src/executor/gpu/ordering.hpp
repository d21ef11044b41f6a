// Keeps a rank's launches in order across streams and graphs, at no cost while it stays on one
// stream.
//
// Each launch counts its end in device memory, and a launch on another stream goes behind a gate
// kernel that waits for the count. An event would have to be recorded after every launch instead,
// since the earlier stream may be gone by the time that the next is known. The host doesn't see a
// graph being replayed, so from the first capture on, an event does order everything.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "base/deadline.hpp"
#include "executor/gpu/work.hpp"
#include "platform/gpu.hpp"

namespace rf {

class Ordering {
 public:
  explicit Ordering(kernels::State* state);

  /// These two go around the launches of a call. `capture` is the stream's capture_id.
  void before(gpu::StreamRef stream, uint64_t capture);
  void after(gpu::StreamRef stream, uint64_t capture);

  /// From now on an event orders the calls. For work that doesn't count its own end.
  void use_events();

  /// Whichever thread launches this rank's counted Works says so first, so that `quiesce` misses
  /// none that is running. It takes them back if the launch fails.
  void count(int works) { launched_ += static_cast<uint64_t>(works); }

  /// Any thread may call these. They use streams of their own.
  bool quiesce(const Deadline& deadline);
  void copy(void* to, const void* from, size_t bytes);
  /// It never waits for a call.
  [[nodiscard]] gpu::StreamRef copy_stream() const { return copy_stream_.get(); }

  /// Shared with every graph that has a call of this rank. Those also name the event.
  [[nodiscard]] const std::shared_ptr<void>& in_graphs() const { return in_graphs_; }
  [[nodiscard]] const gpu::Event& event() const { return latest_; }

 private:
  /// Where the latest call in a capture went.
  struct Capture {
    gpu::StreamRef stream = nullptr;
    void* record_node = nullptr;
  };
  /// Nothing says when a capture has ended, so the oldest is forgotten.
  static constexpr size_t kMostCaptures = 1024;

  [[nodiscard]] gpu::StreamRef own_stream() const { return own_stream_.get(); }
  void gate(gpu::StreamRef stream);

  kernels::State* state_;
  gpu::Stream own_stream_ = gpu::make_stream();
  gpu::Stream copy_stream_ = gpu::make_side_stream();
  gpu::Event latest_ = gpu::make_event();
  std::shared_ptr<void> in_graphs_ = std::make_shared<char>();
  std::mutex reading_;
  gpu::Memory read_back_;

  // They order nothing but themselves.
  std::atomic<uint64_t> launched_{0};
  std::atomic<bool> by_event_{false};
  uint64_t stream_ = 0;
  std::map<uint64_t, Capture> captures_;  ///< by their ids, which ascend
};

}  // namespace rf
