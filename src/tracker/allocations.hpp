// The memory that rfMemAlloc hands out. The library owns it, so its extent is known without asking.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/shared_memory.hpp"
#include "platform/gpu.hpp"

namespace rf {

struct Allocation {
  std::byte* data = nullptr;
  size_t bytes = 0;  ///< as asked for
  int device = kHost;
  uint64_t id = 0;  ///< as in PointerInfo
  SharedMemory host_memory;
  gpu::Memory device_memory;
};
using AllocationPtr = std::shared_ptr<const Allocation>;

/// The memory lives until it is released and the last pointer to its Allocation is gone.
AllocationPtr make_allocation(int device, size_t bytes);
/// Forgets the allocation that starts at `data` and returns it; throws rfInvalidArgument if none.
AllocationPtr release_allocation(const void* data);
/// The live allocation that holds `pointer`, or null.
AllocationPtr find_allocation(const void* pointer);
std::vector<AllocationPtr> live_allocations();
/// For the library's own use, and no Allocation. On the host it is zeroed. `device` is current.
std::shared_ptr<std::byte> allocate_internal(int device, size_t bytes);

struct AllocationBounds {
  std::byte* data = nullptr;
  size_t bytes = 0;
  size_t mapped_bytes = 0;  ///< with the rest of the last page, which isn't the caller's
  uint64_t id = 0;
  int device = kHost;
  bool released = false;  ///< freed by the caller, although the library still holds the memory
};
/// The allocation, live or released, whose mapped bytes hold `address`. It is in the path of every
/// host call: asking again about a recent allocation takes no lock.
std::optional<AllocationBounds> find_bounds(uintptr_t address);
/// Whether some released allocation is still held.
bool any_released();

}  // namespace rf
