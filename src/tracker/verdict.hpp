// Whether a rank may use a buffer, and if not, what to tell its owner. These functions only judge
// what the driver or the kernel said, so every build tests them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "platform/pointer.hpp"
#include "tracker/address_space.hpp"
#include "tracker/tracker.hpp"

namespace rf {

struct Demand {
  const char* argument;
  uintptr_t address;
  size_t bytes;
  Use use;
};

// Each of these throws rfInvalidBuffer, or returns if it has no objection.

/// Null, misaligned, or larger than any buffer.
void judge_shape(const Demand& demand, size_t alignment);

/// Judges an allocation, or one mapping of virtual memory, that starts `done` bytes into the buffer
/// or before. Returns how much of the buffer is then known to be good for GPU `device`.
size_t judge_piece(const Demand& demand, size_t done, const gpu::PointerFacts& piece, int device);

/// For a host rank, given the mappings that follow each other from the buffer's start.
void judge_mappings(const Demand& demand, std::span<const Mapping> mappings);

[[noreturn]] void refuse_short(const Demand& demand, size_t bytes_there);
[[noreturn]] void refuse_freed(const Demand& demand);
[[noreturn]] void refuse_past_file(const Demand& demand);
/// Device memory, for a host rank.
[[noreturn]] void refuse_device_memory(const Demand& demand, int owner);
/// Memory that the GPU runtime doesn't know, for a GPU rank. `mappings` as above.
[[noreturn]] void refuse_unknown(const Demand& demand, std::span<const Mapping> mappings,
                                 int device);

}  // namespace rf
