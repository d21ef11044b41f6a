#include "platform/device.hpp"
#include "transport/fill.hpp"

namespace rf {

__global__ void __launch_bounds__(kFillThreads) ringfence_fill(RF_KERNEL_ARGUMENT Fill fill) {
  for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < fill.count;
       i += uint64_t{gridDim.x} * blockDim.x) {
    fill.words[i] = fill.first + i * fill.step;
  }
  if (fill.flush == nullptr) return;
  device::fence_system();  // pairs with the flush, which must follow the stores
  device::write_flush_register(fill.flush);
}

const void* fill_kernel() { return reinterpret_cast<const void*>(ringfence_fill); }

}  // namespace rf
