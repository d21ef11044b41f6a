// Stands in for the kernels in a build without a GPU backend.
#include "kernels.hpp"

namespace rf::bench {

const void* bench_kernel(BenchKernel /*which*/, rfDataType_t /*type*/) { return nullptr; }

}  // namespace rf::bench
