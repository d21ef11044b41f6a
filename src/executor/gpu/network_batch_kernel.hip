// Several calls in one launch, or one large call, on several nodes.
#include "executor/gpu/batch.hpp"

namespace rf::kernels {

__global__ void __launch_bounds__(kThreads, 1)
    ringfence_network_batch(RF_KERNEL_ARGUMENT Batch batch) {
  run_batch<true>(batch);
}

const void* network_batch_kernel() {
  return reinterpret_cast<const void*>(ringfence_network_batch);
}

}  // namespace rf::kernels
