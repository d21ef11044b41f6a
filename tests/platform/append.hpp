// A kernel whose result shows the order in which it ran.
#pragma once

#include <cstdint>

namespace rf::test {

/// Sets `*number` to `*number * 10 + digit`.
struct Append {
  uint64_t* number;
  uint64_t digit;
};
const void* append_kernel();

}  // namespace rf::test
