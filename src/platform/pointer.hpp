// What the GPU runtime knows of an address.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/types.hpp"

namespace rf::gpu {

enum class Access : uint8_t { None, Read, ReadWrite };

/// Who decides which GPUs can reach the memory.
enum class Origin : uint8_t {
  Plain,    ///< hipMalloc and the like: peer access
  Pool,     ///< hipMallocAsync: the pool
  Virtual,  ///< hipMemMap: each mapping, and a buffer may run on into the next
};

struct PointerFacts {
  /// rfMemoryUnmapped: the runtime has nothing there. It may be pageable host memory.
  rfMemoryKind_t kind = rfMemoryUnmapped;
  int owner = kHost;
  uintptr_t base = 0;  ///< of the allocation, or of one mapping of virtual memory
  size_t bytes = 0;
  uint64_t id = 0;
  uintptr_t device_address = 0;  ///< of the byte asked about, as the viewer's kernels see it
  Access access = Access::None;  ///< the viewer's
  Origin origin = Origin::Plain;
  bool exportable = false;
};

/// `viewer` is the current device, or kHost to ask on behalf of the owner. Starts the runtime, but
/// no context, and leaves no error behind.
PointerFacts query_pointer(uintptr_t address, int viewer);

/// "hip" or "cuda": how the names of the runtime's calls start, for the remedy in a message.
const char* call_prefix();
/// The name of the call that allocates pinned memory.
const char* pinned_allocator();

}  // namespace rf::gpu
