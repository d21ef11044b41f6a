// Stands in for the kernel in a build without a GPU backend.
#include "stages/user_kernel.hpp"

namespace rf::test {

const void* user_kernel() { return nullptr; }

}  // namespace rf::test
