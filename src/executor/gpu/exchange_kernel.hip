// A few sends and receives.
#include "executor/gpu/exchange.hpp"

namespace rf::kernels {

__global__ void __launch_bounds__(kThreads, 1)
    ringfence_exchange(RF_KERNEL_ARGUMENT ShortExchange exchange) {
  __shared__ Uninitialized<Common> shared;
  __shared__ ExchangeMemory memory;
  Common& common = shared.get();
  const Work& work = exchange.work;
  await_previous_kernel();
  load_common(work, common);
  __syncthreads();
  const uint32_t calls = exchange.compares ? 1 : 0;
  const Call call{work, common, common.calls + calls};
  if (exchange.compares) {
    if (blockIdx.x == 0 && wave() == 0 && common.context.failed == 0) {
      post_notes(call, locator::kStaged, locator::kStaged);
      if (!check_notes(call)) common.context.failed = 1;
    }
    __syncthreads();
  }
  if (common.context.failed == 0) run_exchange(call, exchange.transfers, memory);
  leave(work, common, calls, calls + 1);
}

const void* exchange_kernel() { return reinterpret_cast<const void*>(ringfence_exchange); }

}  // namespace rf::kernels
