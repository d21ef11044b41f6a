// The memory that rfMemAlloc hands out. The library owns it, so its extent is known without asking.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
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

}  // namespace rf
