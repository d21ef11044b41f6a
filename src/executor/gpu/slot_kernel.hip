// One large call.
#include "executor/gpu/failure.hpp"
#include "executor/gpu/slots.hpp"

namespace rf::kernels {

template <Serves Calls>
__global__ void __launch_bounds__(kThreads, 1) ringfence_slots(RF_KERNEL_ARGUMENT Work work) {
  __shared__ Uninitialized<Common> shared;
  __shared__ SlotMemory memory;
  Common& common = shared.get();
  await_previous_kernel();
  load_common(work, common, true);
  open_slots<false>(work, blockIdx.x, memory);
  __syncthreads();
  if (common.context.failed == 0)
    run_slots<Calls, false>({work, common, common.calls + 1, blockIdx.x}, memory, nullptr);
  end_work(work, common, 1);
  leave(work, common, 1, 1);
}

const void* slot_kernel(bool common) {
  return reinterpret_cast<const void*>(common ? ringfence_slots<Serves::Common>
                                              : ringfence_slots<Serves::Rare>);
}

}  // namespace rf::kernels
