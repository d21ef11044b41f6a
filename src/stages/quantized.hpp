// The stages of rfAllReduceQuantized. An all-to-all of the parts follows the first, and an
// all-gather the second. In one hop there is only the all-gather, between the first and the last.
#pragma once

#include "executor/stage.hpp"

namespace rf::stages {

/// As much of a call as the scratch memory holds at once.
struct QuantizedSegment {
  /// A part is a multiple of this many values, which whole waves take.
  static constexpr uint32_t kPartUnit = 512;

  rfDataType_t type;
  uint32_t bits;
  uint32_t ranks;
  bool averages;
  uint32_t count;

  /// Between two ranks it costs no more bytes for each to send all its values as one part, and to
  /// add both parts itself.
  [[nodiscard]] bool one_hop() const { return ranks <= 2; }
  /// That a rank's values are cut into.
  [[nodiscard]] uint32_t cuts() const { return one_hop() ? 1 : ranks; }
  /// What that many values take on a link.
  [[nodiscard]] uint32_t bytes_of(uint32_t values) const {
    return values / 8 * bits + values / 32 * size_of(type);
  }
  [[nodiscard]] uint32_t part_values() const {
    return round_up(ceil_div(count, cuts()), kPartUnit);
  }
  [[nodiscard]] uint32_t part_bytes() const { return bytes_of(part_values()); }
};

Stage quantize(const QuantizedSegment& segment, const CheckedSpan& values,
               const CheckedSpan& parts);
Stage reduce_quantized(const QuantizedSegment& segment, const CheckedSpan& parts,
                       const CheckedSpan& reduced);
Stage dequantize(const QuantizedSegment& segment, const CheckedSpan& parts,
                 const CheckedSpan& values);

}  // namespace rf::stages
