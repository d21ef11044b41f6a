// Narrow floats as bits, converted in software. Branch-free, so that loops over them vectorize.
#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace rf {

template <class To, class From>
RF_SHARED To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

/// A binary float of at most 16 bits whose exponent is narrower than fp32's. In the FNUZ formats
/// the bias is one more, and the one NaN stands where -0 would.
template <uint32_t Exponent, uint32_t Mantissa, bool HasInfinity, bool Saturates, bool Fnuz = false>
struct SmallFloat {
  static constexpr bool kFnuz = Fnuz;
  static constexpr uint32_t kSignShift = Exponent + Mantissa;
  static constexpr uint32_t kMagnitude = (1U << kSignShift) - 1;
  static constexpr uint32_t kNan = Fnuz ? kMagnitude + 1 : kMagnitude;
  static constexpr uint32_t kInfinity = HasInfinity ? kNan >> Mantissa << Mantissa : kNan;
  static constexpr uint32_t kLargest = kInfinity - 1;
  static constexpr uint32_t kDropped = 23 - Mantissa;
  /// The difference between fp32's exponent bias and this one's, as fp32 bits.
  static constexpr uint32_t kRebias = ((Fnuz ? 127 : 128) - (1U << (Exponent - 1))) << 23;
  /// The fp32 whose last place is this format's smallest subnormal.
  static constexpr uint32_t kSubnormalBase = kRebias + ((kDropped + 1) << 23);

  RF_SHARED static float widen(uint32_t bits) {
    const uint32_t size = bits & kMagnitude;
    const float subnormal = bits_as<float>(kSubnormalBase + size) - bits_as<float>(kSubnormalBase);
    uint32_t wide =
        size >> Mantissa == 0 ? bits_as<uint32_t>(subnormal) : (size << kDropped) + kRebias;
    if (size >= kInfinity) wide = HasInfinity && size == kInfinity ? 0x7f800000 : 0x7fffffff;
    if (Fnuz && bits == kNan) wide = 0x7fffffff;
    return bits_as<float>(wide | (bits >> kSignShift & 1) << 31);
  }

  RF_SHARED static uint32_t narrow(float value) {
    const uint32_t size = bits_as<uint32_t>(value) & 0x7fffffff;
    const uint32_t subnormal =
        bits_as<uint32_t>(bits_as<float>(size) + bits_as<float>(kSubnormalBase)) - kSubnormalBase;
    const uint32_t normal =
        (size - kRebias + (1U << (kDropped - 1)) - 1 + (size >> kDropped & 1)) >> kDropped;
    uint32_t bits = size < kRebias + (1U << 23) ? subnormal : normal;
    bits = lesser(bits, Saturates ? kLargest : kInfinity);
    if (size == 0x7f800000) bits = kInfinity;
    if (Fnuz && bits == 0) return 0;
    const bool nan = size > 0x7f800000 || bits == kNan;
    return nan ? kNan : bits | bits_as<uint32_t>(value) >> 31 << kSignShift;
  }
};

using Float16 = SmallFloat<5, 10, true, false>;
using Float8E4M3 = SmallFloat<4, 3, false, true>;
using Float8E5M2 = SmallFloat<5, 2, true, true>;
using Float8E4M3Fnuz = SmallFloat<4, 3, false, true, true>;
using Float8E5M2Fnuz = SmallFloat<5, 2, false, true, true>;

struct Bfloat16 {
  static constexpr uint32_t kNan = 0x7fff;
  static constexpr uint32_t kLargest = 0x7f7f;

  RF_SHARED static float widen(uint32_t bits) { return bits_as<float>(bits << 16); }

  RF_SHARED static uint32_t narrow(float value) {
    const auto bits = bits_as<uint32_t>(value);
    return (bits & 0x7fffffff) > 0x7f800000 ? kNan : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

}  // namespace rf
