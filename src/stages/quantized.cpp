#include "stages/quantized.hpp"

#include <array>

#include "stages/cpu_floats.hpp"
#include "stages/make_stage.hpp"
#include "stages/quantizer.hpp"

namespace rf::stages {
namespace {

QuantizedArguments arguments_of(const QuantizedSegment& segment, const CheckedSpan& values,
                                const CheckedSpan& parts, const CheckedSpan& reduced = {}) {
  return {.frame = {},
          .values = values.data(),
          .parts = parts.data(),
          .reduced = reduced.data(),
          .count = segment.count,
          .part_octets = segment.part_values() / Octet::kValues,
          .part_bytes = segment.part_bytes(),
          .ranks = segment.ranks,
          .bits = segment.bits,
          .averages = segment.averages};
}

/// Fills a part with the Octets that `octet_at` gives.
template <rfDataType_t Type, class OctetAt>
void write_part(const QuantizedArguments& given, std::byte* part, OctetAt octet_at) {
  const Quantizer<Type> quantizer(given.bits, given.part_octets);
  for (uint32_t first = 0; first < given.part_octets; first += Octet::kPerBlock) {
    std::array<Octet, Octet::kPerBlock> block{};
    Extent extent;
    for (uint32_t i = 0; i < block.size(); ++i)
      extent.add(Extent::of(block[i] = octet_at(first + i)));
    const uint32_t step = quantizer.step_for(extent);
    for (uint32_t i = 0; i < block.size(); ++i) {
      quantizer.write(part, first + i, quantizer.encode(block[i], step), step);
    }
  }
}

template <class Floats>
void quantize_on_cpu(const QuantizedArguments& given) {
  for (uint32_t rank = 0; rank < given.ranks; ++rank) {
    write_part<Floats::kType>(
        given, given.parts + size_t{rank} * given.part_bytes, [&](uint32_t at) {
          const uint32_t first = (rank * given.part_octets + at) * Octet::kValues;
          Octet octet{};
          for (uint32_t i = 0; i < Octet::kValues && first + i < given.count; ++i) {
            octet.value[i] = Floats::load(given.values, first + i);
          }
          return octet;
        });
  }
}

template <class Floats>
void reduce_on_cpu(const QuantizedArguments& given) {
  const Quantizer<Floats::kType> quantizer(given.bits, given.part_octets);
  write_part<Floats::kType>(given, given.reduced, [&](uint32_t at) {
    return quantizer.reduce(given.parts, given.part_bytes, given.ranks, given.averages, at);
  });
}

template <class Floats>
void dequantize_on_cpu(const QuantizedArguments& given) {
  const Quantizer<Floats::kType> quantizer(given.bits, given.part_octets);
  for (uint32_t first = 0, at = 0; first < given.count; first += Octet::kValues, ++at) {
    std::byte* part = given.parts + size_t{at / given.part_octets} * given.part_bytes;
    const Octet octet = quantizer.result(part, at % given.part_octets, given.averages);
    for (uint32_t i = 0; i < std::min(Octet::kValues, given.count - first); ++i) {
      Floats::store(given.values, first + i, octet.value[i]);
    }
  }
}

}  // namespace

Stage quantize(const QuantizedSegment& segment, const CheckedSpan& values,
               const CheckedSpan& parts) {
  const QuantizedArguments arguments = arguments_of(segment, values, parts);
  return make_stage(KernelName::Quantize, segment.type, arguments.part_octets * segment.ranks,
                    arguments, [type = segment.type](const QuantizedArguments& given) {
                      with_floats(type,
                                  [&](auto floats) { quantize_on_cpu<decltype(floats)>(given); });
                    });
}

Stage reduce_quantized(const QuantizedSegment& segment, const CheckedSpan& parts,
                       const CheckedSpan& reduced) {
  const QuantizedArguments arguments = arguments_of(segment, {}, parts, reduced);
  return make_stage(KernelName::ReduceQuantized, segment.type, arguments.part_octets, arguments,
                    [type = segment.type](const QuantizedArguments& given) {
                      with_floats(type,
                                  [&](auto floats) { reduce_on_cpu<decltype(floats)>(given); });
                    });
}

Stage dequantize(const QuantizedSegment& segment, const CheckedSpan& parts,
                 const CheckedSpan& values) {
  return make_stage(
      KernelName::Dequantize, segment.type, ceil_div(segment.count, Octet::kValues),
      arguments_of(segment, values, parts), [type = segment.type](const QuantizedArguments& given) {
        with_floats(type, [&](auto floats) { dequantize_on_cpu<decltype(floats)>(given); });
      });
}

}  // namespace rf::stages
