// Stands in for empty_kernel.hip in a build without a GPU backend.
#include "suites.hpp"

namespace rf::micro {

const void* empty_kernel() { return nullptr; }

}  // namespace rf::micro
