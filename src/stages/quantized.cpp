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
          .averages = segment.averages,
          .one_hop = segment.one_hop()};
}

/// Fills a part with the Octets that `octet_at` gives.
template <class Quantizer, class OctetAt>
void write_part(const Quantizer& quantizer, std::byte* part, uint32_t octets, OctetAt octet_at) {
  for (uint32_t first = 0; first < octets; first += Octet::kPerBlock) {
    std::array<Octet, Octet::kPerBlock> block{};
    Extent extent;
    for (uint32_t i = 0; i < block.size(); ++i)
      extent.add(Extent::of(block[i] = octet_at(first + i)));
    const uint32_t step = Quantizer::step_for(extent);
    for (uint32_t i = 0; i < block.size(); ++i) quantizer.write(part, first + i, block[i], step);
  }
}

/// On the CPU `routine` gets the arguments, their CpuFloats and their Quantizer.
template <class Routine>
Stage quantized_stage(KernelName name, rfDataType_t type, uint32_t octets,
                      const QuantizedArguments& arguments, Routine routine) {
  return make_stage(name, type, octets, arguments, [=](const QuantizedArguments& given) {
    with_floats(type, [&](auto floats) {
      with_quantizer<decltype(floats)::kType>(
          given, [&](const auto& quantizer) { routine(given, floats, quantizer); });
    });
  });
}

}  // namespace

Stage quantize(const QuantizedSegment& segment, const CheckedSpan& values,
               const CheckedSpan& parts) {
  const auto routine = [](const QuantizedArguments& given, auto floats, const auto& quantizer) {
    for (uint32_t start = 0; start < given.octets(); start += given.part_octets) {
      write_part(quantizer, quantizer.part(start / given.part_octets), given.part_octets,
                 [&](uint32_t at) {
                   const uint32_t first = (start + at) * Octet::kValues;
                   Octet octet{};
                   for (uint32_t i = 0; i < Octet::kValues && first + i < given.count; ++i)
                     octet.value[i] = floats.load(given.values, first + i);
                   return octet;
                 });
    }
  };
  const QuantizedArguments arguments = arguments_of(segment, values, parts);
  return quantized_stage(KernelName::Quantize, segment.type, arguments.octets(), arguments,
                         routine);
}

Stage reduce_quantized(const QuantizedSegment& segment, const CheckedSpan& parts,
                       const CheckedSpan& reduced) {
  const auto routine = [](const QuantizedArguments& given, auto /*floats*/, const auto& quantizer) {
    write_part(quantizer, given.reduced, given.part_octets,
               [&](uint32_t at) { return quantizer.reduce(at); });
  };
  const QuantizedArguments arguments = arguments_of(segment, {}, parts, reduced);
  return quantized_stage(KernelName::ReduceQuantized, segment.type, arguments.part_octets,
                         arguments, routine);
}

Stage dequantize(const QuantizedSegment& segment, const CheckedSpan& parts,
                 const CheckedSpan& values) {
  const auto routine = [](const QuantizedArguments& given, auto floats, const auto& quantizer) {
    for (uint32_t first = 0; first < given.count; first += Octet::kValues) {
      const Octet octet = quantizer.result(first / Octet::kValues);
      for (uint32_t i = 0; i < std::min(Octet::kValues, given.count - first); ++i)
        floats.store(given.values, first + i, octet.value[i]);
    }
  };
  return quantized_stage(KernelName::Dequantize, segment.type,
                         ceil_div(segment.count, Octet::kValues),
                         arguments_of(segment, values, parts), routine);
}

}  // namespace rf::stages
