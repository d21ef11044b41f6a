// The kernels of a dispatch. A wave takes a token, and a lane each of its slots.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays,misc-definitions-in-headers): only kernels.hip includes it
#include "stages/experts_half.hpp"
#include "stages/gpu/frame.hpp"
#include "stages/gpu/rows.hpp"

namespace rf::kernels {

RF_DEVICE uint32_t count_bits(uint64_t mask) {
  return __popcll(static_cast<unsigned long long>(mask));
}

/// For the user's rows, which pass through once. The banks' are read again soon.
RF_DEVICE Keep keep_rows(const Exchange& x) {
  constexpr uint64_t kCachedBytes = 4 << 20;
  return uint64_t{x.tokens * x.layout.top_k} * x.row_bytes() > kCachedBytes ? Keep::Briefly
                                                                            : Keep::Normal;
}

RF_DEVICE void send_token(const Exchange& x, const Half& half, uint32_t token) {
  const int gateway =
      lane() < x.layout.top_k ? half.fill_slot(token * x.layout.top_k + lane()) : -1;
  std::byte* row = half.own_token(token);
  copy_row(row, x.input + uint64_t{token} * x.row_bytes(),
           {x.row_bytes(), x.aligned, keep_rows(x)});
  copy_floats(row + x.tail_at(), x.input_floats + uint64_t{token} * x.layout.scales(),
              x.scale_bytes());
  if (!x.spans_nodes) return;
  sync_wave();
  fence_system();  // pairs with the proxy's pop
#pragma unroll 1
  for (uint64_t rest = ballot(gateway >= 0); rest != 0;) {
    const auto next = static_cast<int>(from_lane(gateway, first_lane(rest)));
    if (lane() == 0) half.put_token(token, next);
    rest &= ~ballot(gateway == next);
  }
}

/// Numbers the slots that have this expert, in their order.
RF_DEVICE void count_expert(const Exchange& x, const Half& half, uint32_t expert) {
  constexpr uint32_t kInFlight = 8;
  const uint32_t slots = x.tokens * x.layout.top_k;
  const uint64_t lanes_before = (uint64_t{1} << lane()) - 1;
  uint32_t count = 0;
#pragma unroll 1
  for (uint32_t first = 0; first < slots; first += kInFlight * wave_size()) {
    bool chosen[kInFlight];
#pragma unroll
    for (uint32_t i = 0; i < kInFlight; ++i) {
      const uint32_t slot = first + i * wave_size() + lane();
      chosen[i] = half.index_at(lesser(slot, slots - 1)) == expert && slot < slots;
    }
#pragma unroll
    for (uint32_t i = 0; i < kInFlight; ++i) {
      const uint64_t mask = ballot(chosen[i]);
      const uint32_t slot = first + i * wave_size() + lane();
      if (chosen[i]) half.own_slots()[slot].ordinal = count + count_bits(mask & lanes_before);
      count += count_bits(mask);
    }
  }
  if (lane() == 0) half.own_counts()[expert] = count;
}

__global__ void __launch_bounds__(kStageThreads, 2)
    ringfence_dispatch_send(RF_KERNEL_ARGUMENT Exchange x) {
  if (begin_stage(x.frame)) {
    const Half half(x, true);
    const uint32_t items = half.allowed() ? x.layout.experts + x.tokens : 0;
#pragma unroll 1
    for (uint32_t item = wave_in_grid(); item < items; item += waves_in_grid()) {
      item < x.layout.experts ? count_expert(x, half, item)
                              : send_token(x, half, item - x.layout.experts);
    }
    if (half.allowed() && thread_in_grid() == 0) half.own_counts()[x.layout.experts] = x.tokens;
  }
  end_stage(x.frame, [&]() RF_INLINE {
    const Half half(x, true);
    fence_system();  // pairs with the proxy's pop, and through a header with the node's ranks
#pragma unroll 1
    for (auto peer = static_cast<int>(threadIdx.x); x.spans_nodes && peer < x.comm.ranks;
         peer += kStageThreads) {
      half.put_routing(peer);
    }
    __syncthreads();
    if (threadIdx.x == 0) half.end();
  });
}

__global__ void __launch_bounds__(kStageThreads)
    ringfence_check_turn(RF_KERNEL_ARGUMENT Exchange x) {
  if (begin_stage(x.frame) && threadIdx.x == 0) (void)Half(x, false);
  end_stage(x.frame);
}

/// What each block of a receive half works out for itself.
struct Arrivals {
  uint32_t starts[stages::kMaxExperts + kMaxOneSidedRanks + 1];  ///< see Half::take_slot
  uint32_t tokens[kMaxOneSidedRanks];
  uint32_t sums[kStageThreads];
  uint32_t most_tokens;

  /// Every thread of the block calls.
  RF_DEVICE void find(const Exchange& x, const Half& half) {
    const uint32_t runs = half.runs();
    const uint32_t each = ceil_div(runs, kStageThreads);
    const uint32_t first = lesser(threadIdx.x * each, runs);
    const uint32_t end = lesser(first + each, runs);
    if (threadIdx.x == 0) most_tokens = 0;
    __syncthreads();
#pragma unroll 1
    for (uint32_t sender = threadIdx.x; sender < static_cast<uint32_t>(x.comm.ranks);
         sender += kStageThreads) {
      atomicMax(&most_tokens, tokens[sender] = half.tokens_of(sender));
    }
    uint32_t own = 0;
#pragma unroll 1
    for (uint32_t run = first; run < end; ++run) {
      starts[run] = own;
      own += half.rows_in_run(run);
    }
    uint32_t through = own;
#pragma unroll 1
    for (uint32_t distance = 1; distance < kStageThreads; distance *= 2) {
      sums[threadIdx.x] = through;
      __syncthreads();
      through += threadIdx.x >= distance ? sums[threadIdx.x - distance] : 0;
      __syncthreads();
    }
#pragma unroll 1
    for (uint32_t run = first; run < end; ++run) starts[run] += through - own;
    if (threadIdx.x == kStageThreads - 1) starts[runs] = through;
    __syncthreads();
  }
};

RF_DEVICE void receive_token(const Exchange& x, const Half& half, uint32_t sender, uint32_t token,
                             const uint32_t* starts) {
  const int32_t row = lane() < x.layout.top_k
                          ? half.take_slot(sender, token * x.layout.top_k + lane(), starts)
                          : -1;
  const uint64_t here = ballot(row >= 0);
  if (here == 0) return;
  const std::byte* from = half.token_of(sender, token);
  copy_row(from, {x.row_bytes(), x.aligned, Keep::Normal, keep_rows(x)}, here,
           [&](uint32_t k)
               RF_INLINE { return x.output + uint64_t{from_lane(row, k)} * x.row_bytes(); });
#pragma unroll 1
  for (uint64_t rest = x.scale_bytes() != 0 ? here : 0; rest != 0; rest &= rest - 1) {
    copy_floats(x.output_floats + uint64_t{from_lane(row, first_lane(rest))} * x.layout.scales(),
                from + x.tail_at(), x.scale_bytes());
  }
}

__global__ void __launch_bounds__(kStageThreads)
    ringfence_dispatch_recv(RF_KERNEL_ARGUMENT Exchange x) {
  __shared__ Arrivals arrivals;
  if (begin_stage(x.frame)) {
    acquire_polled();  // pairs with the senders' end_stage, through their headers
    const Half half(x, false);
    if (half.allowed()) {
      arrivals.find(x, half);
      // Token by token, so that all links are busy, and a token is read while a cache has it.
      const uint32_t ranks = x.comm.ranks;
#pragma unroll 1
      for (uint32_t item = wave_in_grid(); item < arrivals.most_tokens * ranks;
           item += waves_in_grid()) {
        const uint32_t token = item / ranks;
        const uint32_t sender = (item + token + half.rank()) % ranks;
        if (token < arrivals.tokens[sender]) receive_token(x, half, sender, token, arrivals.starts);
      }
    }
  }
  end_stage(x.frame, [&]() RF_INLINE {
    const Half half(x, false);
#pragma unroll 1
    for (uint32_t local = threadIdx.x; local < half.local_experts(); local += kStageThreads) {
      half.write_count(local, arrivals.starts);
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
    half.write_handle(arrivals.starts[half.runs()]);
    half.end();
  });
}

}  // namespace rf::kernels
// NOLINTEND(modernize-avoid-c-arrays,misc-definitions-in-headers)
