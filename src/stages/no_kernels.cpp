// Stands in for the kernels in a build without a GPU backend, where no rank has a device.
#include "stages/kernels.hpp"

namespace rf::stages {

const void* find_kernel(KernelName /*name*/, rfDataType_t /*type*/) { return nullptr; }

}  // namespace rf::stages
