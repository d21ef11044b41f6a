// How the kernel of a stage starts and ends. Any number of blocks may run it, so the last to end
// speaks for them all.
#pragma once

#include <type_traits>

#include "executor/gpu/failure.hpp"
#include "stages/kernels.hpp"

namespace rf::kernels {

using stages::kStageThreads;

/// Once it has, a stage touches only its outputs: a graph may have outlived all the rest. Another
/// block may fail the rank at any time, so the block's threads ask together.
RF_DEVICE bool rank_has_failed(const StageFrame& frame) {
  __shared__ uint32_t failed;
  __syncthreads();
  if (threadIdx.x == 0) failed = load_relaxed(&frame.work.state->context.failed);
  __syncthreads();
  return failed != 0;
}

/// Every thread calls it first. Returns whether there is work to do.
RF_DEVICE bool begin_stage(const StageFrame& frame) {
  await_previous_kernel();
  return !rank_has_failed(frame);
}

RF_DEVICE uint32_t thread_in_grid() { return blockIdx.x * kStageThreads + threadIdx.x; }
RF_DEVICE uint32_t threads_in_grid() { return gridDim.x * kStageThreads; }
RF_DEVICE uint32_t wave_in_grid() { return thread_in_grid() / wave_size(); }
RF_DEVICE uint32_t waves_in_grid() { return threads_in_grid() / wave_size(); }

RF_DEVICE void spoil(const StageFrame& frame) {
#pragma unroll
  for (const StageFrame::Spoil& result : frame.spoils) poison(result.at, result.bytes, result.byte);
}

RF_DEVICE void tell_proxy_of_end(Context& context) {
  store_relaxed(&context.port.requests->ended, ++context.works_ended);
}

/// Every thread calls. Unless the rank has failed, the last block then runs `finish`, in which a
/// system fence releases all that any block has stored.
template <class Finish>
RF_DEVICE void end_stage(const StageFrame& frame, Finish finish) {
  __shared__ bool last;
  const Work& work = frame.work;
  State& state = *work.state;
  fence_block();
  __syncthreads();
  admit_next_kernel();  // it waits for no peer's kernel from here on
  if (gridDim.x != 1) {
    if (threadIdx.x == 0) {
      fence_device();  // pairs with the last block's below
      last = count_up(&state.stage_blocks_ended) == gridDim.x - 1;
      if (last) fence_device();
    }
    __syncthreads();
    if (!last) return;
  }
  bool failed = rank_has_failed(frame);
  if constexpr (!std::is_null_pointer_v<Finish>) {
    if (!failed) finish();
    if (work.network) failed = rank_has_failed(frame);  // only there can it wait, and fail
  }
  if (failed) {
    spoil(frame);
    if (threadIdx.x == 0) hold_stream(state.context, true);
  }
  if (threadIdx.x == 0) {
    state.stage_blocks_ended = 0;
    if (work.network && work.counted) tell_proxy_of_end(state.context);
  }
  if (threadIdx.x < kBlocks && frame.header_follows) --state.blocks[threadIdx.x].fused;
  fence_block();
  __syncthreads();
  if (threadIdx.x >= kBlocks || !work.counted) return;
  fence_device();  // pairs with the gate's poll
  atomicAdd(&state.blocks[threadIdx.x].over, 1U);
}

RF_DEVICE void end_stage(const StageFrame& frame) { end_stage(frame, nullptr); }

}  // namespace rf::kernels
