// What a kernel and the proxy settle outside the request queue.
#pragma once

#include "executor/gpu/call.hpp"

namespace rf::kernels {

/// Every thread of the block calls, after a Work that has lent its buffers to the network. If the
/// rank has failed, the stream must not go on while the network can still touch them.
RF_DEVICE void take_back_buffers(const Call& call) {
  constexpr uint64_t kGraceMs = 2000;
  __syncthreads();
  if (threadIdx.x != 0 || call.context().failed == Context::kClosed ||
      load_relaxed(&call.work.state->context.failed) == 0) {
    return;
  }
  RequestQueue& requests = *call.port().requests;
  store_relaxed(&requests.halt, 1U);
  const uint64_t since = now();
  while (poll(&requests.halted) == 0 && now() - since < kGraceMs * call.context().ticks_per_ms) {
    pause();
  }
  acquire_polled();  // pairs with the proxy's store
}

/// Every thread calls, after end_work. The last block to end lets the proxy sleep.
RF_DEVICE void tell_proxy_of_end(const Work& work, const Common& common, uint32_t works) {
  if (threadIdx.x != 0 || works == 0) return;
  State& state = *work.state;
  if (gridDim.x != 1) {
    if (count_up(&state.blocks_ended) != gridDim.x - 1) return;
    state.blocks_ended = 0;
  }
  state.context.works_ended = common.context.works_ended + works;
  store_relaxed(&common.context.port.requests->ended, common.context.works_ended + works);
}

}  // namespace rf::kernels
