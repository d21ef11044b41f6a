// The kernels of the quantized all-reduce. A thread takes an Octet, and four neighbours a block.
#pragma once

#include "stages/gpu/floats.hpp"
#include "stages/gpu/frame.hpp"
#include "stages/quantizer.hpp"

namespace rf::kernels {

using stages::Extent;
using stages::Octet;
using stages::QuantizedArguments;
using stages::Quantizer;

/// Calls `body` with each Pack of an Octet of the values: its address, its bytes, whether it is
/// aligned, and the first of the Octet's values in it.
template <rfDataType_t Type, class Body>
RF_DEVICE void each_pack_of(const QuantizedArguments& given, uint32_t octet, Body body) {
#pragma unroll
  for (uint32_t first = 0; first < Octet::kValues; first += Floats<Type>::kCount) {
    const uint32_t at = (octet * Octet::kValues + first) * size_of(Type);
    const uint32_t bytes = pack_bytes(at, given.count * size_of(Type));
    body(given.values + at, bytes, (low_bits(given.values) | bytes) % kPack == 0, first);
  }
}

/// The whole wave calls.
template <rfDataType_t Type>
RF_DEVICE void write_block(const Quantizer<Type>& quantizer, std::byte* part, uint32_t at,
                           const Octet& octet) {
  Extent extent = Extent::of(octet);
  extent.add({from_lane(extent.bits, lane() ^ 1)});
  extent.add({from_lane(extent.bits, lane() ^ 2)});
  const uint32_t step = quantizer.step_for(extent);
  quantizer.write(part, at, quantizer.encode(octet, step), step);
}

template <rfDataType_t Type>
__global__ void __launch_bounds__(kStageThreads)
    ringfence_quantize(RF_KERNEL_ARGUMENT QuantizedArguments given) {
  const Quantizer<Type> quantizer(given.bits, given.part_octets);
  const uint32_t octets = rank_has_failed(given.frame) ? 0 : given.ranks * given.part_octets;
#pragma unroll 1
  for (uint32_t at = thread_in_grid(); at < octets; at += threads_in_grid()) {
    Octet octet;
    each_pack_of<Type>(
        given, at, [&](std::byte* from, uint32_t bytes, bool aligned, uint32_t first) RF_INLINE {
          const auto floats = Floats<Type>::of(load_floats(from, bytes, aligned));
#pragma unroll
          for (uint32_t i = 0; i < floats.kCount; ++i) octet.value[first + i] = floats.value[i];
        });
    write_block(quantizer, given.parts + size_t{at / given.part_octets} * given.part_bytes,
                at % given.part_octets, octet);
  }
  end_stage(given.frame);
}

template <rfDataType_t Type>
__global__ void __launch_bounds__(kStageThreads)
    ringfence_reduce_quantized(RF_KERNEL_ARGUMENT QuantizedArguments given) {
  const Quantizer<Type> quantizer(given.bits, given.part_octets);
  const uint32_t octets = rank_has_failed(given.frame) ? 0 : given.part_octets;
#pragma unroll 1
  for (uint32_t at = thread_in_grid(); at < octets; at += threads_in_grid()) {
    write_block(quantizer, given.reduced, at,
                quantizer.reduce(given.parts, given.part_bytes, given.ranks, given.averages, at));
  }
  end_stage(given.frame);
}

template <rfDataType_t Type>
__global__ void __launch_bounds__(kStageThreads)
    ringfence_dequantize(RF_KERNEL_ARGUMENT QuantizedArguments given) {
  const Quantizer<Type> quantizer(given.bits, given.part_octets);
  const uint32_t octets = rank_has_failed(given.frame) ? 0 : ceil_div(given.count, Octet::kValues);
#pragma unroll 1
  for (uint32_t at = thread_in_grid(); at < octets; at += threads_in_grid()) {
    const Octet octet =
        quantizer.result(given.parts + size_t{at / given.part_octets} * given.part_bytes,
                         at % given.part_octets, given.averages);
    each_pack_of<Type>(given, at,
                       [&](std::byte* to, uint32_t bytes, bool aligned, uint32_t first) RF_INLINE {
                         Floats<Type> floats;
#pragma unroll
                         for (uint32_t i = 0; i < floats.kCount; ++i)
                           floats.value[i] = octet.value[first + i];
                         store_floats(to, floats.rounded(), bytes, aligned);
                       });
  }
  end_stage(given.frame);
}

}  // namespace rf::kernels
