// The kernel that initializes inboxes and writes the link test's pattern.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rf {

/// Word i becomes first + i * step.
struct Fill {
  uint64_t* words;
  uint64_t count;
  uint64_t first;
  uint64_t step;
  uint32_t* flush;  ///< see gpu::flush_register
};

inline constexpr unsigned kFillThreads = 256;

/// A gpu::Kernel that takes a Fill; null in a build without kernels.
const void* fill_kernel();

}  // namespace rf
