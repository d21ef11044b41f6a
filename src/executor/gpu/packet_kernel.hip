// One small call.
#include "executor/gpu/packets.hpp"

namespace rf::kernels {

__global__ void __launch_bounds__(kThreads, 1) ringfence_packets(RF_KERNEL_ARGUMENT Work work) {
  __shared__ Uninitialized<Common> shared;
  __shared__ PacketMemory memory;
  Common& common = shared.get();
  await_previous_kernel();
  load_common(work, common);
  load_program(work, memory);
  __syncthreads();
  if (common.context.failed == 0) run_packets({work, common, common.calls + 1}, memory);
  leave(work, common, 1, 1);
}

const void* packet_kernel() { return reinterpret_cast<const void*>(ringfence_packets); }

}  // namespace rf::kernels
