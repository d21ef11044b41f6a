// A few sends and receives.
#include "executor/gpu/send_recv.hpp"

namespace rf::kernels {

__global__ void __launch_bounds__(kThreads, 1)
    ringfence_send_recv(RF_KERNEL_ARGUMENT ShortSendRecv send_recv) {
  __shared__ Uninitialized<Common> shared;
  __shared__ SendRecvMemory memory;
  Common& common = shared.get();
  const Work& work = send_recv.work;
  await_previous_kernel();
  load_common(work, common);
  __syncthreads();
  const uint32_t calls = send_recv.compares ? 1 : 0;
  const Call call{work, common, common.calls + calls};
  if (send_recv.compares) {
    if (blockIdx.x == 0 && wave() == 0 && common.context.failed == 0) {
      post_headers<false>(call);
      if (!check_headers(call)) common.context.failed = 1;
    }
    __syncthreads();
  }
  if (common.context.failed == 0) run_send_recv<false>(call, send_recv.transfers, memory);
  leave(work, common, calls, calls + 1);
}

const void* send_recv_kernel() { return reinterpret_cast<const void*>(ringfence_send_recv); }

}  // namespace rf::kernels
