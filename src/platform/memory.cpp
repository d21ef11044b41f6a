#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/error.hpp"
#include "platform/gpu.hpp"
#include "platform/owned.hpp"
#include "platform/pointer.hpp"
#include "platform/vendor.hpp"

namespace rf::gpu {
namespace {

void check_allocation(hipError_t status, size_t bytes, const char* kind) {
  if (succeeded(status)) return;
  fail_call(status, text("allocating {} bytes of {} for GPU {}", bytes, kind, current_device()));
}

Memory own_device_memory(void* data) {
  return own(static_cast<std::byte*>(data), [](std::byte* owned) { succeeded(hipFree(owned)); });
}

/// The runtime registers a range once for the whole process, but each of its ranks may ask.
class Pins {
 public:
  void add(void* host, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (!users_.contains({host, bytes})) {
      const hipError_t status =
          hipHostRegister(host, bytes, hipHostRegisterPortable | hipHostRegisterMapped);
      if (!succeeded(status)) fail_call(status, text("pinning {} bytes of host memory", bytes));
    }
    ++users_[{host, bytes}];
  }

  void remove(void* host, size_t bytes) {
    std::unique_lock lock(mutex_);
    if (--users_[{host, bytes}] > 0) return;
    users_.erase({host, bytes});
    lock.unlock();  // what follows waits for kernels, which may wait for a rank that is in add()
    succeeded(hipHostUnregister(host));
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<void*, size_t>, int> users_;
};

Pins& pins() {
  static Pins& all = *new Pins;  // memory may be released while the process exits
  return all;
}

}  // namespace

size_t free_memory() {
  const DeviceScope scope(current_device());
  size_t available = 0;
  size_t total = 0;
  check(hipMemGetInfo(&available, &total), "asking how much device memory is free");
  return available;
}

Memory allocate(size_t bytes) {
  const DeviceScope scope(current_device());
  const CaptureRelaxed relaxed;
  void* data = nullptr;
  check_allocation(hipMalloc(&data, bytes), bytes, "device memory");
  return own_device_memory(data);
}

Memory allocate_coherent(size_t bytes) {
  const DeviceScope scope(current_device());
  const CaptureRelaxed relaxed;
  void* data = vendor::allocate_coherent(bytes);
  return data == nullptr ? nullptr : own_device_memory(data);
}

Memory allocate_pinned(size_t bytes) {
  const DeviceScope scope(current_device());
  const CaptureRelaxed relaxed;
  void* data = nullptr;
  constexpr unsigned kFlags = hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent;
  check_allocation(hipHostMalloc(&data, bytes, kFlags), bytes, "pinned host memory");
  if (bytes > 0) std::memset(data, 0, bytes);
  return own(static_cast<std::byte*>(data),
             [](std::byte* owned) { succeeded(hipHostFree(owned)); });
}

Memory allocate_managed(size_t bytes) {
  const DeviceScope scope(current_device());
  const CaptureRelaxed relaxed;
  void* data = nullptr;
  check_allocation(hipMallocManaged(&data, bytes, hipMemAttachGlobal), bytes, "managed memory");
  return own_device_memory(data);
}

Memory pin(void* host, size_t bytes) {
  const DeviceScope scope(current_device());
  const CaptureRelaxed relaxed;
  pins().add(host, bytes);
  Memory pinned = own(static_cast<std::byte*>(host),
                      [bytes](std::byte* owned) { pins().remove(owned, bytes); });
  void* address = nullptr;
  check(hipHostGetDevicePointer(&address, host, 0), "mapping pinned host memory");
  return {pinned, static_cast<std::byte*>(address)};
}

std::optional<IpcHandle> export_memory(void* base) {
  const auto address = reinterpret_cast<uintptr_t>(base);
  const PointerFacts facts = query_pointer(address, kHost);
  if (!facts.exportable || facts.base != address) return std::nullopt;
  const DeviceScope scope(facts.owner);
  const CaptureRelaxed relaxed;
  hipIpcMemHandle_t handle{};
  if (!succeeded(hipIpcGetMemHandle(&handle, base))) return std::nullopt;
  return std::bit_cast<IpcHandle>(handle);
}

Memory import_memory(const IpcHandle& handle, size_t bytes) {
  const int device = current_device();
  const DeviceScope scope(device);
  const CaptureRelaxed relaxed;
  void* data = nullptr;
  if (!succeeded(hipIpcOpenMemHandle(&data, std::bit_cast<hipIpcMemHandle_t>(handle),
                                     hipIpcMemLazyEnablePeerAccess))) {
    return nullptr;
  }
  Memory mapping = own(static_cast<std::byte*>(data),
                       [](std::byte* owned) { succeeded(hipIpcCloseMemHandle(owned)); });
  return vendor::bytes_from(data) >= bytes ? mapping : nullptr;
}

}  // namespace rf::gpu
