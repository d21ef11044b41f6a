#include "tracker/verdict.hpp"

#include <algorithm>
#include <string>

#include "base/error.hpp"

namespace rf {
namespace {

[[noreturn]] void refuse_read_only(const Request& request, size_t done) {
  if (done == 0) {
    fail(rfInvalidBuffer, "{} is read-only memory, but the call writes {} bytes to it",
         request.argument, request.bytes);
  }
  fail(rfInvalidBuffer, "{} needs {} writable bytes, but is read-only after {}", request.argument,
       request.bytes, done);
}

const char* granting_call(gpu::Origin origin) {
  if (origin == gpu::Origin::Pool) return "MemPoolSetAccess";
  return origin == gpu::Origin::Virtual ? "MemSetAccess" : "DeviceEnablePeerAccess";
}

[[noreturn]] void refuse_unreachable(const Request& request, size_t done,
                                     const gpu::PointerFacts& piece, int device) {
  const std::string what =
      done == 0 ? std::string(request.argument)
                : text("{} needs {} bytes, but after {} it", request.argument, request.bytes, done);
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

void judge_shape(const Request& request, size_t alignment) {
  if (request.address == 0) {
    fail(rfInvalidBuffer, "{} needs {} bytes, but it is null", request.argument, request.bytes);
  }
  // Elements are powers of two, for which this needs no division.
  const bool power_of_two = (alignment & (alignment - 1)) == 0;
  if (alignment > 1 &&
      (power_of_two ? request.address & (alignment - 1) : request.address % alignment) != 0) {
    fail(rfInvalidBuffer, "{} ({:#x}) is not aligned to its {}-byte elements", request.argument,
         request.address, alignment);
  }
  if (request.bytes > kMaxBufferBytes) {
    fail(rfInvalidBuffer, "{} needs {} bytes, but a buffer has at most {}; check the count",
         request.argument, request.bytes, kMaxBufferBytes);
  }
  if (request.bytes > UINTPTR_MAX - request.address) refuse_freed(request);
}

size_t judge_piece(const Request& request, size_t done, const gpu::PointerFacts& piece,
                   int device) {
  const uintptr_t offset = request.address + done - piece.base;
  const bool is_virtual = piece.origin == gpu::Origin::Virtual;
  // An allocation that merely lies behind a mapping isn't part of the buffer.
  if (piece.kind == rfMemoryUnmapped || offset >= piece.bytes || (done > 0 && !is_virtual)) {
    if (done == 0) refuse_freed(request);
    fail(rfInvalidBuffer, "{} needs {} bytes, but its mapping ends after {}; the rest is unmapped",
         request.argument, request.bytes, done);
  }
  if (piece.access == gpu::Access::None) refuse_unreachable(request, done, piece, device);
  if (request.use == Use::Write && piece.access == gpu::Access::Read) {
    refuse_read_only(request, done);
  }
  const size_t good = done + std::min(piece.bytes - offset, request.bytes - done);
  if (good < request.bytes && !is_virtual) refuse_short(request, good);
  return good;
}

void judge_mappings(const Request& request, std::span<const Mapping> mappings) {
  if (mappings.empty()) refuse_freed(request);
  size_t done = 0;
  for (const Mapping& mapping : mappings) {
    if (!mapping.readable) break;
    if (request.use == Use::Write && !mapping.writable) refuse_read_only(request, done);
    done = mapping.end - request.address;
    if (done >= request.bytes) return;
  }
  if (done == 0) {
    fail(rfInvalidBuffer,
         "{} needs {} bytes, but the memory at {:#x} is protected: it was freed, or is only "
         "reserved",
         request.argument, request.bytes, request.address);
  }
  fail(rfInvalidBuffer, "{} needs {} bytes, but its mapping ends after {}", request.argument,
       request.bytes, done);
}

void refuse_short(const Request& request, size_t bytes_there) {
  fail(rfInvalidBuffer, "{} needs {} bytes, but its allocation ends after {}", request.argument,
       request.bytes, bytes_there);
}

void refuse_freed(const Request& request) {
  fail(rfInvalidBuffer,
       "{} needs {} bytes, but {:#x} is unmapped: it was freed, or never allocated",
       request.argument, request.bytes, request.address);
}

void refuse_past_file(const Request& request) {
  fail(rfInvalidBuffer, "{} needs {} bytes, but the file mapped there ends before they do",
       request.argument, request.bytes);
}

void refuse_device_memory(const Request& request, int owner) {
  fail(
      rfInvalidBuffer,
      "{} is device memory of GPU {}, which a host rank cannot use; pass host memory, or make this "
      "a GPU rank",
      request.argument, owner);
}

void refuse_unknown(const Request& request, std::span<const Mapping> mappings, int device) {
  // AMD's runtime keeps freed device memory mapped for the CPU, to hand it out again.
  if (mappings.empty() || !mappings[0].readable ||
      mappings[0].backing == Mapping::Backing::GpuDriver) {
    refuse_freed(request);
  }
  fail(rfInvalidBuffer, "{} is pageable host memory, which GPU {} cannot reach; use {}Malloc or {}",
       request.argument, device, gpu::call_prefix(), gpu::pinned_allocator());
}

}  // namespace rf
