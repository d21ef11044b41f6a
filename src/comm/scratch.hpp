// Memory for what lies between the stages of a call. A rank's calls run in order, so all share it.
#pragma once

#include <atomic>

#include "tracker/allocations.hpp"
#include "tracker/tracker.hpp"

namespace rf {

/// It is allocated at its first use, so a program without such calls pays nothing.
class Scratch {
 public:
  static constexpr size_t kBytes = size_t{32} << 20;

  /// The caller serializes this, and `device` is current.
  const CheckedSpan& get(const Tracker& tracker, int device) {
    if (span_.size() != 0) return span_;
    memory_ = allocate_internal(device, kBytes);
    if (device != kHost) device_bytes_ = kBytes;
    return span_ = tracker.check("scratch memory", memory_.get(), kBytes, 1, Use::Write);
  }
  /// Null before its first use.
  [[nodiscard]] std::shared_ptr<void> owner() const { return memory_; }
  [[nodiscard]] size_t device_bytes() const { return device_bytes_; }

 private:
  std::shared_ptr<std::byte> memory_;
  CheckedSpan span_;
  std::atomic<size_t> device_bytes_{0};
};

}  // namespace rf
