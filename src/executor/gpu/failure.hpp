// How a Work ends that has failed: its result must not pass for a good one.
#pragma once

#include "executor/gpu/access.hpp"
#include "executor/gpu/call.hpp"

namespace rf::kernels {

/// Until then another block could write over the poison. One that hasn't even started will find the
/// rank failed, and poison the output itself. One that has succeeded doesn't fence, since what it
/// may still write is right.
RF_DEVICE void await_other_blocks(const Work& work, const Context& context, uint64_t works) {
  constexpr uint64_t kLongestMs = 3000;  // above the graces of `quit` and `take_back_buffers`
  BlockState* blocks = work.state->blocks;
  fence_system();  // pairs with the polls below
  if (threadIdx.x == 0) store_relaxed(&blocks[blockIdx.x].arrived, works);
  sync_wave();
  const uint64_t since = now();
  while (threadIdx.x < gridDim.x && poll(&blocks[threadIdx.x].arrived) < works &&
         poll(&blocks[threadIdx.x].works) < works &&
         now() - since < kLongestMs * context.ticks_per_ms) {
    pause();
  }
  acquire_polled();
}

/// All of it, since no other block need have failed.
RF_DEVICE void poison(std::byte* output, uint64_t bytes, uint8_t nan) {
  const uint64_t nans = nan * (~uint64_t{0} / 0xff);
  const uint64_t head = lesser<uint64_t>(bytes, (kPack - low_bits(output) % kPack) % kPack);
  const uint64_t tail = head + (bytes - head) / kPack * kPack;
#pragma unroll 1
  for (uint64_t at = head + uint64_t{threadIdx.x} * kPack; at < tail; at += blockDim.x * kPack) {
    store(output + at, Pack::of(nans, nans));
  }
  if (threadIdx.x < head) output[threadIdx.x] = std::byte{nan};
  if (tail + threadIdx.x < bytes) output[tail + threadIdx.x] = std::byte{nan};
}

/// One thread of a block calls. `speaks` holds in one block of the launch.
RF_DEVICE void hold_stream(const Context& context, bool speaks) {
  Status& status = *context.status;
  if (context.failed == Context::kClosed && speaks) {
    status.report.fault = Fault::Closed;
    fence_system();  // pairs with the host's acquire of `reported`
    store_relaxed(&status.reported, 1U);
  }
  const uint64_t since = now();
  while (load_relaxed(&status.hold) != 0 && now() - since < context.timeout_ticks) pause();
}

/// The rest of end_work, for a Work that has failed.
template <class Spoil>
RF_DEVICE void end_failed_work(const Work& work, const Common& common, uint32_t ordinal,
                               bool spoils, Spoil spoil) {
  if (spoils) {
    fence_block();  // with the barrier, pairs with the fence in await_other_blocks
    __syncthreads();
    if (threadIdx.x < kBlocks) await_other_blocks(work, common.context, common.works + ordinal);
    __syncthreads();
    spoil();
  }
  if (threadIdx.x == 0) hold_stream(common.context, blockIdx.x == 0);
  __syncthreads();
}

/// Every thread of the block calls, once nothing outside this rank touches its buffers. The Work is
/// the `ordinal`th of its launch. It is a barrier. Returns whether the Work has failed.
RF_DEVICE bool end_work(const Work& work, const Common& common, uint32_t ordinal) {
  __syncthreads();
  if ((common.faulted | common.context.failed) == 0) return false;
  const uint64_t bytes = work.signature.poisoned_bytes(common.context.rank);
  end_failed_work(work, common, ordinal, bytes != 0, [&]() RF_INLINE {
    poison(work.output, bytes, kReducesFnuz ? nan_byte(work.signature.type()) : 0xff);
  });
  return true;
}

}  // namespace rf::kernels
