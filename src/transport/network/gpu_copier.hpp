// Copies for the proxy, to and from GPU memory that UCX cannot reach.
#pragma once

#include <mutex>

#include "base/shared_memory.hpp"
#include "platform/gpu.hpp"

namespace rf {

/// All goes through pinned memory. The runtime makes one copy of pageable memory at a time, and the
/// program's own may be waiting behind the very kernel that waits for the proxy.
class GpuCopier {
 public:
  /// The device is current.
  explicit GpuCopier(int device);

  /// Any thread may call these. They are done when they return.
  void download(std::byte* to, const std::byte* from, size_t bytes);
  void upload(std::byte* to, const std::byte* from, size_t bytes);

 private:
  void copy(std::byte* to, const std::byte* from, size_t bytes) const;

  int device_;
  std::mutex mutex_;
  SharedMemory host_;
  gpu::Memory pinned_;  // after `host_`, so that it is unpinned before it is unmapped
  gpu::Stream stream_;
};

}  // namespace rf
