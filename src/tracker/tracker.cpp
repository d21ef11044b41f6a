#include "tracker/tracker.hpp"

#include <algorithm>
#include <vector>

#include "base/error.hpp"
#include "platform/gpu.hpp"
#include "platform/pointer.hpp"
#include "tracker/address_space.hpp"
#include "tracker/allocations.hpp"
#include "tracker/host_check.hpp"
#include "tracker/verdict.hpp"

namespace rf {
namespace {

PointerInfo info_of(const gpu::PointerFacts& facts) {
  return {.kind = facts.kind,
          .device = facts.owner,
          .base = reinterpret_cast<std::byte*>(facts.base),
          .bytes = facts.bytes,
          .id = facts.id,
          .readable = facts.access != gpu::Access::None,
          .writable = facts.access == gpu::Access::ReadWrite,
          .exportable = facts.exportable};
}

PointerInfo info_of(const AllocationBounds& bounds) {
  return {.kind = rfMemoryPageable,
          .base = bounds.data,
          .bytes = bounds.bytes,
          .id = bounds.id,
          .readable = true,
          .writable = true};
}

/// The library made this memory, so nobody need be asked, and the bounds are exact.
PointerInfo check_own_memory(const Demand& demand, const AllocationBounds& bounds) {
  if (bounds.released) refuse_freed(demand);
  if (bounds.device != kHost) refuse_device_memory(demand, bounds.device);
  const size_t offset = demand.address - reinterpret_cast<uintptr_t>(bounds.data);
  const size_t there = bounds.bytes - std::min(offset, bounds.bytes);
  if (there < demand.bytes) refuse_short(demand, there);
  return info_of(bounds);
}

/// Returns the piece that holds the first byte.
gpu::PointerFacts check_for_gpu(const Demand& demand, int device) {
  // The driver takes memory for live until the library lets go of it.
  if (any_released()) {
    const auto bounds = find_bounds(demand.address);
    if (bounds && bounds->released) refuse_freed(demand);
  }
  const gpu::PointerFacts first = gpu::query_pointer(demand.address, device);
  if (first.kind == rfMemoryUnmapped) {
    refuse_unknown(demand, AddressSpace().covering(demand.address, 1), device);
  }
  size_t done = judge_piece(demand, 0, first, device);
  while (done < demand.bytes) {
    done = judge_piece(demand, done, gpu::query_pointer(demand.address + done, device), device);
  }
  return first;
}

}  // namespace

PointerInfo describe_pointer(const void* pointer) {
  if (pointer == nullptr) return {};
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (const auto bounds = find_bounds(address)) {
    if (bounds->released || address - reinterpret_cast<uintptr_t>(bounds->data) >= bounds->bytes) {
      return {};
    }
    if (bounds->device == kHost) return info_of(*bounds);
  }
  if (gpu::runtime_started()) {
    const gpu::PointerFacts facts = gpu::query_pointer(address, kHost);
    if (facts.kind != rfMemoryUnmapped) return info_of(facts);
  }
  const std::vector<Mapping> mappings = AddressSpace().covering(address, 1);
  const bool usable = !mappings.empty() && mappings[0].readable &&
                      mappings[0].backing != Mapping::Backing::GpuDriver;
  return usable ? info_of(mappings[0]) : PointerInfo{};
}

CheckedSpan CheckedSpan::part(size_t offset, size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset) {
    fail(rfInternalError, "{} bytes at offset {} lie outside a checked span of {}", bytes, offset,
         size_);
  }
  CheckedSpan span = *this;
  span.data_ += offset;
  span.size_ = bytes;
  return span;
}

Tracker::Tracker(int device)
    : device_(device),
      address_space_(device == kHost ? std::make_shared<AddressSpace>() : nullptr) {}

CheckedSpan Tracker::check(const char* argument, const void* pointer, size_t bytes,
                           size_t alignment, Use use) const {
  CheckedSpan span;
  if (bytes == 0) return span;
  const Demand demand{argument, reinterpret_cast<uintptr_t>(pointer), bytes, use};
  judge_shape(demand, alignment);

  uintptr_t address = demand.address;
  if (device_ != kHost) {
    const gpu::PointerFacts facts = check_for_gpu(demand, device_);
    span.allocation_ = info_of(facts);
    address = facts.device_address;
  } else if (const auto bounds = find_bounds(address)) {
    span.allocation_ = check_own_memory(demand, *bounds);
  } else {
    span.allocation_ = check_host_memory(demand, *address_space_);
  }
  span.data_ = reinterpret_cast<std::byte*>(address);
  span.size_ = bytes;
  return span;
}

}  // namespace rf
