// Private to this folder: ownership of what the runtime hands out.
#pragma once

#include <unistd.h>

#include <memory>

#include "platform/gpu.hpp"

namespace rf::gpu {

/// Calls `release(object)` with today's device current, on whichever thread lets go last.
template <class T, class Release>
std::shared_ptr<T> own(T* object, const Release& release) {
  return {object, [release, device = current_device(), process = ::getpid()](T* owned) noexcept {
            // A forked child has the pointer, but no runtime to give it back to.
            if (::getpid() != process) return;
            try {
              const DeviceScope scope(device);
              const CaptureRelaxed relaxed;
              release(owned);
            } catch (...) {  // NOLINT(bugprone-empty-catch): the runtime is gone, and took it along
            }
          }};
}

}  // namespace rf::gpu
