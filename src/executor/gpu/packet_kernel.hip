// One small call.
#include "executor/gpu/failure.hpp"
#include "executor/gpu/network_packets.hpp"
#include "executor/gpu/proxy.hpp"

namespace rf::kernels {

__global__ void __launch_bounds__(kThreads, 1) ringfence_packets(RF_KERNEL_ARGUMENT Work work) {
  __shared__ Uninitialized<Common> shared;
  __shared__ PacketMemory memory;
  Common& common = shared.get();
  await_previous_kernel();
  load_common(work, common);
  load_program(work, memory);
  __syncthreads();
  if (common.context.failed == 0) {
    const Call call{work, common, common.calls + 1, blockIdx.x};
    start_packets(call, memory,
                  [&](const PacketShare& share) RF_INLINE { move_packets(call, share); });
  }
  end_work(work, common, 1);
  leave(work, common, 1, 1);
}

__global__ void __launch_bounds__(kThreads, 1)
    ringfence_network_packets(RF_KERNEL_ARGUMENT Work work) {
  __shared__ Uninitialized<Common> shared;
  __shared__ NetworkPacketMemory memory;
  Common& common = shared.get();
  await_previous_kernel();
  load_common(work, common);
  open_network_packets(work, memory);
  __syncthreads();
  if (common.context.failed == 0)
    run_network_packets({work, common, common.calls + 1, blockIdx.x}, memory);
  end_work(work, common, 1);
  tell_proxy_of_end(work, common, work.counted ? 1 : 0);
  leave(work, common, 1, 1);
}

const void* packet_kernel(bool network) {
  return reinterpret_cast<const void*>(network ? ringfence_network_packets : ringfence_packets);
}

}  // namespace rf::kernels
