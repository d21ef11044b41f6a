// Private to this folder: checks on runtime calls, and the little that amd.cpp and nvidia.cpp do
// differently.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "platform/gpu.hpp"
#include "platform/runtime.hpp"

namespace rf::gpu {

/// Clears a failure, so that the caller's hipGetLastError doesn't find it.
inline bool succeeded(hipError_t status) {
  if (status == hipSuccess) [[likely]] {
    return true;
  }
  (void)hipGetLastError();
  return false;
}

/// Throws rfDeviceError: "`doing` failed: " and the runtime's words.
[[noreturn]] void fail_call(hipError_t status, const std::string& doing);

inline void check(hipError_t status, const char* doing) {
  if (!succeeded(status)) fail_call(status, doing);
}

namespace vendor {

/// Why the runtime, which answered `status`, has no device.
std::string why_no_device(hipError_t status);
/// Fills in arch, uuid, clock_hz, large_bar and has_code.
void describe(int device, const hipDeviceProp_t& properties, DeviceInfo& info);
/// Between two GPUs for which the runtime offers peer access.
PeerLink link(int device, int peer);

/// Makes `device` current. Unless it already was, returns what leave() needs to undo that.
std::optional<uintptr_t> enter(int device);
void leave(uintptr_t previous);
/// Sets this thread's capture mode and returns the one before.
std::optional<int> exchange_capture_mode(int mode);

/// Null where the GPU has no such memory. hipFree releases it.
void* allocate_coherent(size_t bytes);
/// From `pointer` to the end of the allocation that holds it; 0 if none does.
size_t bytes_from(void* pointer);

/// Throws rfUnsupported where it is known that `device` cannot load this build's kernels.
/// `load_failed`: the runtime has just said so.
void require_code(int device, bool load_failed);

/// `overlap` only where can_overlap holds.
hipError_t launch(Kernel kernel, dim3 blocks, unsigned threads, void** arguments,
                  hipStream_t stream, bool overlap);

struct ProfilerHooks {
  int (*push)(const char* name) = nullptr;
  int (*pop)() = nullptr;
};
/// Null hooks where no profiler is attached.
ProfilerHooks find_profiler();

}  // namespace vendor
}  // namespace rf::gpu
