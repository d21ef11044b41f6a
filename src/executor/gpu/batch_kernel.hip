// Several calls in one launch, on one node.
#include "executor/gpu/batch.hpp"

namespace rf::kernels {

__global__ void __launch_bounds__(kThreads, 1) ringfence_batch(RF_KERNEL_ARGUMENT Batch batch) {
  run_batch<false>(batch);
}

const void* batch_kernel() { return reinterpret_cast<const void*>(ringfence_batch); }

}  // namespace rf::kernels
