// Stands in for pattern_kernel.hip in a build without a GPU backend.
#include "pattern.hpp"

namespace rf::bench {

const void* pattern_kernel() { return nullptr; }

}  // namespace rf::bench
