// What the CUDA driver knows of an address. A GPU's own cudaMalloc memory takes one query.
#include <cudaTypedefs.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "platform/cuda_driver.hpp"
#include "platform/pointer.hpp"
#include "platform/vendor.hpp"

namespace rf::gpu {
namespace {

/// The driver writes 1, 4 or 8 bytes for an attribute, or none: so each gets a zeroed word.
template <class... Attribute>
std::array<uint64_t, sizeof...(Attribute)> ask(uintptr_t address, Attribute... attribute) {
  static const auto get = driver_call<PFN_cuPointerGetAttributes_v7000>("cuPointerGetAttributes");
  constexpr size_t kCount = sizeof...(Attribute);
  std::array<CUpointer_attribute, kCount> names{attribute...};
  std::array<uint64_t, kCount> values{};
  std::array<void*, kCount> places{};
  for (size_t i = 0; i < kCount; ++i) places[i] = &values[i];
  const CUresult status = get(kCount, names.data(), places.data(), address);
  if (status == CUDA_ERROR_INVALID_VALUE || status == CUDA_ERROR_INVALID_CONTEXT) return {};
  check(status, "asking the driver about a pointer");
  return values;
}

/// Pointers, pools and mappings all use the values of CUmemAccess_flags.
Access to_access(uint64_t flags) {
  if (flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) return Access::ReadWrite;
  return flags == CU_MEM_ACCESS_FLAGS_PROT_READ ? Access::Read : Access::None;
}

CUmemLocation location_of(int device) {
  CUmemLocation location{};
  location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = device;
  return location;
}

Access pool_access(uint64_t pool, int device) {
  static const auto get = driver_call<PFN_cuMemPoolGetAccess_v11020>("cuMemPoolGetAccess");
  CUmemLocation location = location_of(device);
  CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
  const CUresult status = get(&flags, std::bit_cast<CUmemoryPool>(pool), &location);
  return status == CUDA_SUCCESS ? to_access(flags) : Access::None;
}

/// Empty unless the address is in a mapping of virtual memory.
std::optional<Access> mapping_access(uintptr_t address, int device) {
  static const auto get = driver_call<PFN_cuMemGetAccess_v10020>("cuMemGetAccess");
  const CUmemLocation location = location_of(device);
  unsigned long long flags = 0;
  if (get(&flags, &location, address) != CUDA_SUCCESS) return std::nullopt;
  return to_access(flags);
}

/// The current context's, to memory that belongs to some context.
std::optional<Access> context_access(uintptr_t address) {
  static const auto get = driver_call<PFN_cuPointerGetAttribute_v4000>("cuPointerGetAttribute");
  uint64_t flags = 0;
  if (get(&flags, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, address) != CUDA_SUCCESS) return std::nullopt;
  return to_access(flags);
}

/// Pools and virtual memory. False if it is neither.
bool refine_without_context(PointerFacts& facts, uintptr_t address, int viewer) {
  const auto [pool, base, bytes] =
      ask(address, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
          CU_POINTER_ATTRIBUTE_MAPPING_SIZE);
  const int device = viewer == kHost ? facts.owner : viewer;
  if (pool != 0) {
    facts.origin = Origin::Pool;
    if (device != facts.owner) facts.access = pool_access(pool, device);
    return true;
  }
  const auto access = device == kHost ? Access::ReadWrite : mapping_access(address, device);
  if (!access) return false;
  // The range was the whole reservation, holes and all.
  const uintptr_t end = std::min(facts.base + facts.bytes, base + bytes);
  facts.base = std::max(facts.base, base);
  facts.bytes = end > facts.base ? end - facts.base : 0;
  facts.origin = Origin::Virtual;
  facts.access = *access;
  return true;
}

void refine_pinned(PointerFacts& facts, uintptr_t address, int viewer) {
  facts.owner = kHost;
  const auto [context, host] =
      ask(address, CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_HOST_POINTER);
  if (context == 0 && refine_without_context(facts, address, viewer)) return;
  const uintptr_t device =
      viewer == kHost ? address : ask(address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER)[0];
  // Registered memory may have two addresses, and the range is given in one of them.
  if (address - facts.base >= facts.bytes) {
    facts.base += address - (host - facts.base < facts.bytes ? host : device);
  }
  facts.device_address = device;
  if (device == 0) {
    facts.access = Access::None;
  } else if (viewer != kHost && context_access(address) == Access::Read) {
    facts.access = Access::Read;
  }
}

void refine_device(PointerFacts& facts, uintptr_t address, int viewer) {
  if (!facts.exportable && refine_without_context(facts, address, viewer)) return;
  if (viewer == kHost || viewer == facts.owner) return;
  const bool mapped_here = ask(address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER)[0] != 0;
  facts.access = mapped_here ? context_access(address).value_or(Access::ReadWrite) : Access::None;
}

}  // namespace

PointerFacts query_pointer(uintptr_t address, int viewer) {
  if (device_count() == 0) return {};
  const auto [type, mapped, managed, owner, base, bytes, id, exportable] =
      ask(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MAPPED,
          CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
          CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
          CU_POINTER_ATTRIBUTE_BUFFER_ID, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE);
  PointerFacts facts{.owner = static_cast<int>(owner),
                     .base = base,
                     .bytes = bytes,
                     .id = id,
                     .device_address = address,
                     .access = Access::ReadWrite};
  if (managed != 0) {
    facts.kind = rfMemoryManaged;
  } else if (type == CU_MEMORYTYPE_HOST) {
    facts.kind = rfMemoryPinned;
    refine_pinned(facts, address, viewer);
  } else if (type == CU_MEMORYTYPE_DEVICE && mapped != 0) {
    facts.kind = rfMemoryDevice;
    facts.exportable = exportable != 0;
    refine_device(facts, address, viewer);
  }
  const bool inside = address - facts.base < facts.bytes;
  return facts.kind != rfMemoryUnmapped && inside ? facts : PointerFacts{};
}

size_t vendor::bytes_from(void* pointer) {
  static const auto get = driver_call<PFN_cuMemGetAddressRange_v3020>("cuMemGetAddressRange");
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  CUdeviceptr base = 0;
  size_t bytes = 0;
  return get(&base, &bytes, address) == CUDA_SUCCESS ? base + bytes - address : 0;
}

}  // namespace rf::gpu
