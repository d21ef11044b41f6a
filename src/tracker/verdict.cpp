#include "tracker/verdict.hpp"

#include <algorithm>
#include <string>

#include "base/error.hpp"

namespace rf {
namespace {

[[noreturn]] void refuse_read_only(const Demand& demand, size_t done) {
  if (done == 0) {
    fail(rfInvalidBuffer, "{} is read-only memory, but the call writes {} bytes to it",
         demand.argument, demand.bytes);
  }
  fail(rfInvalidBuffer, "{} needs {} writable bytes, but is read-only after {}", demand.argument,
       demand.bytes, done);
}

const char* granting_call(gpu::Origin origin) {
  if (origin == gpu::Origin::Pool) return "MemPoolSetAccess";
  return origin == gpu::Origin::Virtual ? "MemSetAccess" : "DeviceEnablePeerAccess";
}

[[noreturn]] void refuse_unreachable(const Demand& demand, size_t done,
                                     const gpu::PointerFacts& piece, int device) {
  const std::string what =
      done == 0 ? std::string(demand.argument)
                : text("{} needs {} bytes, but after {} it", demand.argument, demand.bytes, done);
  if (piece.kind == rfMemoryPinned && piece.origin == gpu::Origin::Plain) {
    fail(rfInvalidBuffer,
         "{} is pinned host memory that isn't mapped for GPU {}; pin it as portable and mapped",
         what, device);
  }
  if (piece.owner == device || piece.owner == kHost) {
    fail(rfInvalidBuffer, "{} is memory that GPU {} has been given no access to; call {}{}", what,
         device, gpu::call_prefix(), granting_call(piece.origin));
  }
  fail(rfInvalidBuffer,
       "{} is memory of GPU {}, which GPU {} cannot reach; allocate it on GPU {}, or call {}{}",
       what, piece.owner, device, device, gpu::call_prefix(), granting_call(piece.origin));
}

}  // namespace

void judge_shape(const Demand& demand, size_t alignment) {
  if (demand.address == 0) {
    fail(rfInvalidBuffer, "{} needs {} bytes, but it is null", demand.argument, demand.bytes);
  }
  // Elements are powers of two, for which this needs no division.
  const bool power_of_two = (alignment & (alignment - 1)) == 0;
  if (alignment > 1 &&
      (power_of_two ? demand.address & (alignment - 1) : demand.address % alignment) != 0) {
    fail(rfInvalidBuffer, "{} ({:#x}) is not aligned to its {}-byte elements", demand.argument,
         demand.address, alignment);
  }
  if (demand.bytes > kMaxBufferBytes) {
    fail(rfInvalidBuffer, "{} needs {} bytes, but a buffer has at most {}; check the count",
         demand.argument, demand.bytes, kMaxBufferBytes);
  }
  if (demand.bytes > UINTPTR_MAX - demand.address) refuse_freed(demand);
}

size_t judge_piece(const Demand& demand, size_t done, const gpu::PointerFacts& piece, int device) {
  const uintptr_t offset = demand.address + done - piece.base;
  const bool is_virtual = piece.origin == gpu::Origin::Virtual;
  // An allocation that merely lies behind a mapping isn't part of the buffer.
  if (piece.kind == rfMemoryUnmapped || offset >= piece.bytes || (done > 0 && !is_virtual)) {
    if (done == 0) refuse_freed(demand);
    fail(rfInvalidBuffer, "{} needs {} bytes, but its mapping ends after {}; the rest is unmapped",
         demand.argument, demand.bytes, done);
  }
  if (piece.access == gpu::Access::None) refuse_unreachable(demand, done, piece, device);
  if (demand.use == Use::Write && piece.access == gpu::Access::Read) {
    refuse_read_only(demand, done);
  }
  const size_t good = done + std::min(piece.bytes - offset, demand.bytes - done);
  if (good < demand.bytes && !is_virtual) refuse_short(demand, good);
  return good;
}

void judge_mappings(const Demand& demand, std::span<const Mapping> mappings) {
  if (mappings.empty()) refuse_freed(demand);
  size_t done = 0;
  for (const Mapping& mapping : mappings) {
    if (!mapping.readable) break;
    if (demand.use == Use::Write && !mapping.writable) refuse_read_only(demand, done);
    done = mapping.end - demand.address;
    if (done >= demand.bytes) return;
  }
  if (done == 0) {
    fail(rfInvalidBuffer,
         "{} needs {} bytes, but the memory at {:#x} is protected: it was freed, or is only "
         "reserved",
         demand.argument, demand.bytes, demand.address);
  }
  fail(rfInvalidBuffer, "{} needs {} bytes, but its mapping ends after {}", demand.argument,
       demand.bytes, done);
}

void refuse_short(const Demand& demand, size_t bytes_there) {
  fail(rfInvalidBuffer, "{} needs {} bytes, but its allocation ends after {}", demand.argument,
       demand.bytes, bytes_there);
}

void refuse_freed(const Demand& demand) {
  fail(rfInvalidBuffer,
       "{} needs {} bytes, but {:#x} is unmapped: it was freed, or never allocated",
       demand.argument, demand.bytes, demand.address);
}

void refuse_past_file(const Demand& demand) {
  fail(rfInvalidBuffer, "{} needs {} bytes, but the file mapped there ends before they do",
       demand.argument, demand.bytes);
}

void refuse_device_memory(const Demand& demand, int owner) {
  fail(
      rfInvalidBuffer,
      "{} is device memory of GPU {}, which a host rank cannot use; pass host memory, or make this "
      "a GPU rank",
      demand.argument, owner);
}

void refuse_unknown(const Demand& demand, std::span<const Mapping> mappings, int device) {
  // AMD's runtime keeps freed device memory mapped for the CPU, to hand it out again.
  if (mappings.empty() || !mappings[0].readable ||
      mappings[0].backing == Mapping::Backing::GpuDriver) {
    refuse_freed(demand);
  }
  fail(rfInvalidBuffer, "{} is pageable host memory, which GPU {} cannot reach; use {}Malloc or {}",
       demand.argument, device, gpu::call_prefix(), gpu::pinned_allocator());
}

}  // namespace rf
