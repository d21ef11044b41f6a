// Copies between host and GPU memory, beside whatever the program's streams are doing.
#pragma once

#include <mutex>

#include "base/shared_memory.hpp"
#include "platform/gpu.hpp"

namespace rf::gpu {

/// All goes through pinned memory. The runtime makes one copy of pageable memory at a time, and the
/// program's own may be waiting behind the very kernel that waits for this one.
class Copier {
 public:
  /// For the current device. It pins `step` bytes, and copies that many at a time.
  explicit Copier(size_t step);

  /// Any thread may call these. They are done when they return.
  void download(void* to_host, const void* from, size_t bytes);
  void upload(void* to, const void* from_host, size_t bytes);

  /// It never waits for a kernel.
  [[nodiscard]] StreamRef stream() const { return stream_.get(); }

 private:
  void copy_now(void* to, const void* from, size_t bytes) const;

  int device_ = current_device();
  size_t step_;
  std::mutex mutex_;
  SharedMemory host_;
  Memory pinned_;  // after `host_`, so that it is unpinned before it is unmapped
  Stream stream_ = make_side_stream();
};

}  // namespace rf::gpu
