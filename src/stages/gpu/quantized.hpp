// The kernels of the quantized all-reduce. A thread takes an Octet, and four neighbours a block.
#pragma once

#include "stages/gpu/floats.hpp"
#include "stages/gpu/frame.hpp"
#include "stages/quantizer.hpp"

namespace rf::kernels {

using stages::Extent;
using stages::Octet;
using stages::QuantizedArguments;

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
template <class Quantizer>
RF_DEVICE void write_block(const Quantizer& quantizer, std::byte* part, uint32_t at,
                           const Octet& octet) {
  Extent extent = Extent::of(octet);
  extent.add({from_lane(extent.bits, lane() ^ 1)});
  extent.add({from_lane(extent.bits, lane() ^ 2)});
  quantizer.write(part, at, octet, Quantizer::step_for(extent));
}

/// A whole kernel, which calls `body` with a Quantizer and each of that many Octets.
template <rfDataType_t Type, class Body>
RF_DEVICE void for_octets(const QuantizedArguments& given, uint32_t octets, Body body) {
  if (begin_stage(given.frame)) {
    stages::with_quantizer<Type>(given, [&](const auto& quantizer) RF_INLINE {
#pragma unroll 1
      for (uint32_t at = thread_in_grid(); at < octets; at += threads_in_grid())
        body(quantizer, at);
    });
  }
  end_stage(given.frame);
}

template <rfDataType_t Type>
__global__ void __launch_bounds__(kStageThreads)
    ringfence_quantize(RF_KERNEL_ARGUMENT QuantizedArguments given) {
  for_octets<Type>(given, given.octets(), [&](const auto& quantizer, uint32_t at) RF_INLINE {
    Octet octet;
    each_pack_of<Type>(
        given, at, [&](std::byte* from, uint32_t bytes, bool aligned, uint32_t first) RF_INLINE {
          const auto floats = Floats<Type>::of(load_floats(from, bytes, aligned));
#pragma unroll
          for (uint32_t i = 0; i < floats.kCount; ++i) octet.value[first + i] = floats.value[i];
        });
    write_block(quantizer, quantizer.part(at / given.part_octets), at % given.part_octets, octet);
  });
}

template <rfDataType_t Type>
__global__ void __launch_bounds__(kStageThreads)
    ringfence_reduce_quantized(RF_KERNEL_ARGUMENT QuantizedArguments given) {
  for_octets<Type>(given, given.part_octets, [&](const auto& quantizer, uint32_t at) RF_INLINE {
    write_block(quantizer, given.reduced, at, quantizer.reduce(at));
  });
}

template <rfDataType_t Type>
__global__ void __launch_bounds__(kStageThreads)
    ringfence_dequantize(RF_KERNEL_ARGUMENT QuantizedArguments given) {
  for_octets<Type>(
      given, ceil_div(given.count, Octet::kValues),
      [&](const auto& quantizer, uint32_t at) RF_INLINE {
        const Octet octet = quantizer.result(at);
        each_pack_of<Type>(
            given, at, [&](std::byte* to, uint32_t bytes, bool aligned, uint32_t first) RF_INLINE {
              Floats<Type> floats;
#pragma unroll
              for (uint32_t i = 0; i < floats.kCount; ++i) floats.value[i] = octet.value[first + i];
              store_floats(to, floats.rounded(), bytes, aligned);
            });
      });
}

}  // namespace rf::kernels
