// Host memory between two pages that nothing may touch.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <new>

#include "platform/gpu.hpp"

namespace rf::test {

inline size_t page_bytes() { return static_cast<size_t>(getpagesize()); }

/// `bytes` that end where a protected page begins.
inline gpu::Memory before_guard_page(size_t bytes) {
  const size_t usable = round_up(bytes, page_bytes());
  const size_t length = usable + 2 * page_bytes();
  void* mapped = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  std::byte* const first = static_cast<std::byte*>(mapped) + page_bytes();
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  return {first + usable - bytes, [=](std::byte*) { munmap(mapped, length); }};
}

}  // namespace rf::test
