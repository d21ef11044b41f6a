// The kernels of rfPutSignal, rfSignal and rfWaitSignal.
#pragma once

#include <ringfence/device/copy.h>

#include "stages/gpu/frame.hpp"
#include "stages/put_arguments.hpp"

namespace rf::kernels {

// NOLINTBEGIN(misc-definitions-in-headers): only kernels.hip includes it
__global__ void __launch_bounds__(kStageThreads)
    ringfence_put_signal(RF_KERNEL_ARGUMENT stages::PutArguments put) {
  if (begin_stage(put.frame) && put.bytes != 0) {
    const protocol::Part part = find_part(put.comm, put.window, put.peer);
    if (part.base != nullptr) {
      protocol::copy(part.base + put.offset, put.source, put.bytes, thread_in_grid(),
                     threads_in_grid());
    } else if (part.bytes != 0 && thread_in_grid() == 0) {
      fence_system();  // pairs with the proxy's pop
      request_put(put, part);
    }
  }
  end_stage(put.frame, [&]() RF_INLINE {
    if (threadIdx.x == 0) protocol::signal_and_flush(put.comm, put.peer, put.counter);
  });
}

__global__ void __launch_bounds__(kStageThreads)
    ringfence_wait_signal(RF_KERNEL_ARGUMENT stages::WaitArguments given) {
  await_previous_kernel();
  if (threadIdx.x < given.count) {
    const auto [peer, counter, count] = given.waits[threadIdx.x];
    protocol::take_signals(given.comm, peer, counter, count);
  }
  end_stage(given.frame);
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace rf::kernels
