// A few sends and receives.
#include "executor/gpu/failure.hpp"
#include "executor/gpu/proxy.hpp"
#include "executor/gpu/send_recv.hpp"

namespace rf::kernels {

template <bool Network>
__global__ void __launch_bounds__(kThreads, 1)
    ringfence_send_recv(RF_KERNEL_ARGUMENT ShortSendRecv send_recv) {
  __shared__ Uninitialized<Common> shared;
  __shared__ SendRecvMemory memory;
  Common& common = shared.get();
  const Work& work = send_recv.work;
  await_previous_kernel();
  load_common(work, common);
  const uint32_t calls = send_recv.compares ? 1 : 0;
  Call call{work, common, 0, blockIdx.x};
  if (send_recv.compares) {
    __syncthreads();
    call.number = common.calls + 1;
    if (blockIdx.x == 0 && wave() == 0 && common.context.failed == 0) {
      post_headers<Network>(call);
      if (!check_headers(call)) common.context.failed = 1;
    }
  }
  run_send_recv<Network>(call, send_recv.transfers, memory);
  if (Network && work.lends) take_back_buffers(call);
  end_work(work, common, 1);
  if (Network) tell_proxy_of_end(work, common, send_recv.expected);
  leave(work, common, calls, calls + 1);
}

const void* send_recv_kernel(bool network) {
  return reinterpret_cast<const void*>(network ? ringfence_send_recv<true>
                                               : ringfence_send_recv<false>);
}

}  // namespace rf::kernels
