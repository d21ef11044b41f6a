// The norm's arithmetic in kernels, and the two that go around a plain all-reduce.
#pragma once

#include "stages/gpu/floats.hpp"
#include "stages/gpu/frame.hpp"
#include "stages/norm_arguments.hpp"

namespace rf::kernels {

using stages::kNormLanes;
using stages::NormArguments;

/// Over each kNormLanes lanes, which all get the sum. The whole wave calls.
RF_DEVICE float add_by_halves(float term) {
#pragma unroll
  for (uint32_t half = kNormLanes / 2; half != 0; half /= 2) {
    term += bits_as<float>(from_lane(bits_as<uint32_t>(term), lane() ^ half));
  }
  return term;
}

template <rfDataType_t Type>
RF_DEVICE float squares_of_group(const Pack& pack) {
  const auto floats = Floats<Type>::of(pack);
  float squares = 0;
#pragma unroll
  for (const float value : floats.value) squares += value * value;
  return add_by_halves(squares);
}

template <rfDataType_t Type>
RF_DEVICE Pack normed(const NormArguments& norm, const Pack& pack, float scale,
                      const Pack& weight) {
  auto floats = Floats<Type>::of(pack);
  const auto weights = Floats<Type>::of(weight);
#pragma unroll
  for (uint32_t i = 0; i < floats.kCount; ++i) {
    floats.value[i] = norm.normed(floats.value[i], scale, weights.value[i]);
  }
  return floats.rounded();
}

template <rfDataType_t Type>
__global__ void __launch_bounds__(kStageThreads)
    ringfence_widen(RF_KERNEL_ARGUMENT NormArguments norm) {
  const uint32_t count = begin_stage(norm.frame) ? norm.rows * norm.hidden : 0;
#pragma unroll 4
  for (uint32_t i = thread_in_grid(); i < count; i += threads_in_grid()) {
    const Pack element = load_floats(norm.send + size_t{i} * size_of(Type), size_of(Type), false);
    norm.sums[i] = Floats<Type>::of(element).value[0];
  }
  end_stage(norm.frame);
}

/// A block takes a row at a time, and each thread reads back its own part of residualOut.
template <rfDataType_t Type>
__global__ void __launch_bounds__(kStageThreads)
    ringfence_normalize(RF_KERNEL_ARGUMENT NormArguments norm) {
  constexpr uint32_t kStride = kStageThreads * kPack;
  __shared__ float groups[kNormLanes];  // NOLINT(modernize-avoid-c-arrays)
  const uint32_t rows = begin_stage(norm.frame) ? norm.rows : 0;
  const uint32_t row_bytes = norm.hidden * size_of(Type);
  for (uint32_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const size_t start = size_t{row} * row_bytes;
    if (threadIdx.x < kNormLanes) groups[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 1
    for (uint32_t first = 0; first < row_bytes; first += kStride) {
      const uint32_t at = first + threadIdx.x * kPack;
      const uint32_t bytes = pack_bytes(at, row_bytes);
      const float* sums = norm.sums + (start + at) / size_of(Type);
      auto total = Floats<Type>::of(load_floats(norm.residual + start + at, bytes, norm.aligned));
#pragma unroll
      for (uint32_t i = 0; i < total.kCount; ++i) {
        if (i * size_of(Type) < bytes) total.value[i] += sums[i];
      }
      const Pack result = total.rounded();
      store_floats(norm.residual_out + start + at, result, bytes, norm.aligned);
      const float squares = squares_of_group<Type>(result);
      // The same thread has each group that comes to this sum.
      if (threadIdx.x % kNormLanes == 0) groups[at / kPack / kNormLanes % kNormLanes] += squares;
    }
    __syncthreads();
    const float scale = norm.scale(add_by_halves(groups[threadIdx.x % kNormLanes]));
#pragma unroll 1
    for (uint32_t at = threadIdx.x * kPack; at < row_bytes; at += kStride) {
      const uint32_t bytes = pack_bytes(at, row_bytes);
      const Pack result =
          normed<Type>(norm, load_floats(norm.residual_out + start + at, bytes, norm.aligned),
                       scale, load_floats(norm.weight + at, bytes, norm.aligned));
      store_floats(norm.norm_out + start + at, result, bytes, norm.aligned);
    }
    __syncthreads();
  }
  end_stage(norm.frame);
}

}  // namespace rf::kernels
