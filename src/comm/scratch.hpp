// Memory for what lies between the stages of a call. A rank's calls run in order, so all share it.
#pragma once

#include <atomic>

#include "base/shared_memory.hpp"
#include "platform/gpu.hpp"
#include "tracker/tracker.hpp"

namespace rf {

/// It is allocated at its first use, so a program without such calls pays nothing.
class Scratch {
 public:
  static constexpr size_t kBytes = size_t{32} << 20;

  /// The caller serializes this, and `device` is current.
  const CheckedSpan& get(const Tracker& tracker, int device) {
    if (span_.size() != 0) return span_;
    std::optional<gpu::CaptureRelaxed> relaxed;
    if (device == kHost) {
      on_host_ = SharedMemory::anonymous(kBytes);
    } else {
      relaxed.emplace();
      on_gpu_ = gpu::allocate(kBytes);
      device_bytes_ = kBytes;
    }
    return span_ = tracker.check("scratch memory", on_gpu_ ? on_gpu_.get() : on_host_.data(),
                                 kBytes, 1, Use::Write);
  }
  [[nodiscard]] size_t device_bytes() const { return device_bytes_; }

 private:
  SharedMemory on_host_;
  gpu::Memory on_gpu_;
  CheckedSpan span_;
  std::atomic<size_t> device_bytes_{0};
};

}  // namespace rf
