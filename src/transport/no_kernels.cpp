// Stands in for fill.hip in a build without a GPU backend, where no rank has a device.
#include "transport/fill.hpp"

namespace rf {

const void* fill_kernel() { return nullptr; }

}  // namespace rf
