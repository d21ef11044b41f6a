// Every call that involves another node. The other kernels have no code for the network.
#include "executor/gpu/batch.hpp"

namespace rf::kernels {

__global__ void __launch_bounds__(kThreads, 1) ringfence_network(RF_KERNEL_ARGUMENT Batch batch) {
  run_batch<true>(batch);
}

const void* network_kernel() { return reinterpret_cast<const void*>(ringfence_network); }

}  // namespace rf::kernels
