#include "platform/copier.hpp"

#include <algorithm>
#include <cstring>

namespace rf::gpu {

Copier::Copier(size_t step)
    : step_(step), host_(SharedMemory::anonymous(step)), pinned_(pin(host_.data(), step)) {}

void Copier::download(void* to_host, const void* from, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  for (size_t at = 0; at < bytes; at += step_) {
    const size_t some = std::min(step_, bytes - at);
    copy_now(host_.data(), static_cast<const std::byte*>(from) + at, some);
    std::memcpy(static_cast<std::byte*>(to_host) + at, host_.data(), some);
  }
}

void Copier::upload(void* to, const void* from_host, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  for (size_t at = 0; at < bytes; at += step_) {
    const size_t some = std::min(step_, bytes - at);
    std::memcpy(host_.data(), static_cast<const std::byte*>(from_host) + at, some);
    copy_now(static_cast<std::byte*>(to) + at, host_.data(), some);
  }
}

void Copier::copy_now(void* to, const void* from, size_t bytes) const {
  const DeviceScope scope(device_);
  const CaptureRelaxed relaxed;
  copy(to, from, bytes, stream());
  synchronize(stream());
}

}  // namespace rf::gpu
