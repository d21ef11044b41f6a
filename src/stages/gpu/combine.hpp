// The kernels of a combine.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays,misc-definitions-in-headers): only kernels.hip includes it
#include "stages/gpu/dispatch.hpp"

namespace rf::kernels {

RF_DEVICE void send_row(const Exchange& x, const Half& half, uint32_t row) {
  const Half::Return back = half.return_of(row);
  if (back.at == nullptr) return;
  copy_row(back.at, x.input + uint64_t{row} * x.row_bytes(),
           {x.row_bytes(), x.aligned, keep_rows(x)});
  if (lane() == 0) half.stamp(back, row);
  if (!half.is_remote(back.peer)) return;
  sync_wave();
  fence_system();  // pairs with the proxy's pop
  if (lane() == 0) half.put_row(back, row);
}

__global__ void __launch_bounds__(kStageThreads)
    ringfence_combine_send(RF_KERNEL_ARGUMENT Exchange x) {
  if (begin_stage(x.frame)) {
    Half half(x, true);
    const uint32_t rows = half.open_handle() ? half.rows() : 0;
#pragma unroll 1
    for (uint32_t row = wave_in_grid(); row < rows; row += waves_in_grid()) {
      send_row(x, half, row);
    }
  }
  end_stage(x.frame, [&]() RF_INLINE {
    const Half half(x, true);
    fence_system();  // pairs with the proxy's pop, and through a header with the node's ranks
#pragma unroll 1
    for (auto peer = static_cast<int>(threadIdx.x); peer < x.comm.ranks; peer += kStageThreads) {
      if (half.is_remote(peer)) half.signal_end(peer);
    }
    __syncthreads();
    if (threadIdx.x == 0) half.end();
  });
}

/// The whole wave calls, and lane k has the token's kth term. A lane adds up the Pack at `at`.
template <rfDataType_t Type, uint32_t InFlight, bool Aligned>
RF_DEVICE void add_terms(const Exchange& x, const Half::Term& term, std::byte* out, uint32_t at) {
  const uint32_t bytes = pack_bytes(at, x.row_bytes());
  const auto address = reinterpret_cast<uintptr_t>(term.row);
  Floats<Type> total{};
#pragma unroll 1
  for (uint64_t rest = ballot(term.row != nullptr); rest != 0;) {
    Pack packs[InFlight];
    float weights[InFlight];
#pragma unroll
    for (uint32_t i = 0; i < InFlight; ++i) {
      const uint32_t k = rest != 0 ? first_lane(rest) : 0;
      const uint64_t row = from_lane(static_cast<uint32_t>(address), k) |
                           uint64_t{from_lane(static_cast<uint32_t>(address >> 32), k)} << 32;
      const auto weight = bits_as<float>(from_lane(bits_as<uint32_t>(term.weight), k));
      // Past the last term it adds 0 x 0, which changes no sum that started from 0.
      weights[i] = rest != 0 ? weight : 0;
      const std::byte* from = reinterpret_cast<const std::byte*>(row) + at;
      packs[i] = Aligned ? load_if(rest != 0 && bytes != 0, from, hint(keep_rows(x)))
                         : load_floats(from, rest != 0 ? bytes : 0, false);
      rest &= rest - 1;
    }
#pragma unroll
    for (uint32_t i = 0; i < InFlight; ++i) {
      const auto floats = Floats<Type>::of(packs[i]);
#pragma unroll
      for (uint32_t j = 0; j < floats.kCount; ++j) total.value[j] += weights[i] * floats.value[j];
    }
  }
  store_floats(out + at, total.rounded(), bytes, Aligned);
}

/// Where tokens are few, several waves share one.
template <rfDataType_t Type>
RF_DEVICE void add_rows(const Exchange& x, const Half& half) {
  const uint32_t stride = wave_size() * kPack;
  const uint32_t parts =
      lesser(ceil_div(x.row_bytes(), stride), ceil_div(waves_in_grid(), x.tokens));
#pragma unroll 1
  for (uint32_t item = wave_in_grid(); item < x.tokens * parts; item += waves_in_grid()) {
    const uint32_t token = item / parts;
    const uint32_t part = item % parts;
    const Half::Term term = lane() < x.layout.top_k
                                ? half.term_of(token * x.layout.top_k + lane(), part == 0)
                                : Half::Term{};
    std::byte* out = x.output + uint64_t{token} * x.row_bytes();
#pragma unroll 1
    for (uint32_t first = part * stride; first < x.row_bytes(); first += parts * stride) {
      const uint32_t at = first + lane() * kPack;
      x.aligned ? add_terms<Type, 8, true>(x, term, out, at)
                : add_terms<Type, 1, false>(x, term, out, at);
    }
  }
}

__global__ void __launch_bounds__(kStageThreads)
    ringfence_combine_recv(RF_KERNEL_ARGUMENT Exchange x) {
  if (begin_stage(x.frame)) {
    acquire_polled();  // pairs with the senders' end_stage, through their headers
    Half half(x, false);
    if (half.open_handle() && x.tokens != 0) {
      x.type == rfFloat16 ? add_rows<rfFloat16>(x, half) : add_rows<rfBfloat16>(x, half);
    }
  }
  end_stage(x.frame, [&]() RF_INLINE {
    if (threadIdx.x == 0) Half(x, false).end();
  });
}

}  // namespace rf::kernels
// NOLINTEND(modernize-avoid-c-arrays,misc-definitions-in-headers)
