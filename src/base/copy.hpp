// memcpy for messages, without its one slow case.
//
// AMD's Zen 3 runs `rep movsb` 15 times slower when the target lies 1 to 31 bytes further into its
// page than the source does. glibc and Linux both copy with it, and the case is common: a slot
// starts on a page, and a large block from malloc starts 16 bytes into one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace rf {

/// Shorter copies lose too little to matter.
inline constexpr size_t kLeastSlowCopy = 2048;

inline bool copies_slowly(uintptr_t to, uintptr_t from, size_t bytes) {
  return bytes >= kLeastSlowCopy && (to - from - 1) % 4096 < 31;
}

inline void copy_bytes(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr size_t kLine = 64;
  size_t at = 0;
  if (copies_slowly(reinterpret_cast<uintptr_t>(to), reinterpret_cast<uintptr_t>(from), bytes)) {
    for (; bytes - at >= kLine; at += kLine) std::memcpy(to + at, from + at, kLine);
  }
  std::memcpy(to + at, from + at, bytes - at);
}

}  // namespace rf
