#include "transport/network/gpu_copier.hpp"

#include <algorithm>
#include <cstring>

namespace rf {
namespace {

constexpr size_t kCopierBytes = 1 << 20;

}  // namespace

GpuCopier::GpuCopier(int device)
    : device_(device),
      host_(SharedMemory::anonymous(kCopierBytes)),
      pinned_(gpu::pin(host_.data(), kCopierBytes)),
      stream_(gpu::make_side_stream()) {}

void GpuCopier::download(std::byte* to, const std::byte* from, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  for (size_t at = 0; at < bytes; at += kCopierBytes) {
    const size_t some = std::min(kCopierBytes, bytes - at);
    copy(host_.data(), from + at, some);
    std::memcpy(to + at, host_.data(), some);
  }
}

void GpuCopier::upload(std::byte* to, const std::byte* from, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  for (size_t at = 0; at < bytes; at += kCopierBytes) {
    const size_t some = std::min(kCopierBytes, bytes - at);
    std::memcpy(host_.data(), from + at, some);
    copy(to + at, host_.data(), some);
  }
}

void GpuCopier::copy(std::byte* to, const std::byte* from, size_t bytes) const {
  const gpu::DeviceScope scope(device_);
  const gpu::CaptureRelaxed relaxed;
  gpu::copy(to, from, bytes, stream_.get());
  gpu::synchronize(stream_.get());
}

}  // namespace rf
