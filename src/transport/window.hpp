// Windows: memory that a rank exposes to its peers, and how a place in one is named.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/types.hpp"

namespace rf {

inline constexpr uint32_t kMaxWindows = 1024;  ///< for each rank
/// A window's number is used again, each time with the next generation, from 1 up to this.
inline constexpr uint32_t kLastGeneration = 0xffff;

/// A peer's window as this rank has mapped it. An unused entry has no bytes.
struct Window {
  std::byte* base = nullptr;
  uint64_t bytes = 0;
};

/// What a rank's executor knows of one of its own windows. Calls consult it as they run, so a graph
/// follows a window that peers map late or that is withdrawn. 0 for a window that isn't open.
RF_SHARED constexpr uint32_t window_state(uint32_t generation, bool mapped_by_node) {
  return generation << 1 | (mapped_by_node ? 1 : 0);
}

/// A place in a rank's memory: a generation, a window and an offset, or else a plain address.
namespace locator {

inline constexpr uint64_t kStaged = 0;  ///< nowhere: the bytes go through slots
inline constexpr uint64_t kUnused = 1;  ///< the rank has no such buffer in this call
inline constexpr uint64_t kInWindow = uint64_t{1} << 47;
inline constexpr int kOffsetBits = 37;
inline constexpr int kGenerationShift = 48;

RF_SHARED constexpr uint64_t in_window(uint64_t generation, uint64_t window, uint64_t offset) {
  return generation << kGenerationShift | kInWindow | window << kOffsetBits | offset;
}

/// A connection's slots are its window of generation 0.
RF_SHARED constexpr uint64_t in_slots(uint64_t offset) { return in_window(0, 0, offset); }

RF_SHARED constexpr uint64_t at_address(uint64_t address) {
  return address < kInWindow ? address : kStaged;
}

RF_SHARED constexpr bool names_window(uint64_t where) { return (where & kInWindow) != 0; }
RF_SHARED constexpr uint32_t generation_of(uint64_t where) {
  return static_cast<uint32_t>(where >> kGenerationShift);
}
RF_SHARED constexpr uint32_t window_of(uint64_t where) {
  return static_cast<uint32_t>(where >> kOffsetBits) % kMaxWindows;
}
RF_SHARED constexpr uint64_t offset_of(uint64_t where) {
  return where & ((uint64_t{1} << kOffsetBits) - 1);
}

/// Null unless all `bytes` lie inside the window.
RF_SHARED std::byte* inside(const Window& window, uint64_t where, uint64_t bytes) {
  const bool fits =
      names_window(where) && bytes <= window.bytes && offset_of(where) <= window.bytes - bytes;
  return fits ? window.base + offset_of(where) : nullptr;
}

}  // namespace locator

}  // namespace rf
