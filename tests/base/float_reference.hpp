// Narrow floats from their definition: a table of every value, and a search for the nearest one.
// It shares nothing with the bit tricks that it checks.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace rf::test {

class ReferenceFloat {
 public:
  /// Without infinities, only the pattern with every bit set is NaN; in FNUZ, only that of -0.
  ReferenceFloat(int exponent_bits, int mantissa_bits, bool has_infinity, bool fnuz = false)
      : sign_(1U << (exponent_bits + mantissa_bits)), has_infinity_(has_infinity), fnuz_(fnuz) {
    const int bias = (1 << (exponent_bits - 1)) - (fnuz ? 0 : 1);
    const uint32_t one = 1U << mantissa_bits;
    const uint32_t finite = has_infinity ? sign_ - one : nan();
    for (uint32_t bits = 0; bits <= finite; ++bits) {
      const auto exponent = static_cast<int>(bits / one);
      const uint32_t significand = (bits % one) + (exponent == 0 ? 0 : one);
      values_.push_back(std::ldexp(significand, std::max(exponent, 1) - bias - mantissa_bits));
    }
  }

  [[nodiscard]] uint32_t patterns() const { return 2 * sign_; }
  [[nodiscard]] uint32_t nan() const { return fnuz_ ? sign_ : sign_ - 1; }
  [[nodiscard]] float largest() const { return static_cast<float>(values_[overflow() - 1]); }

  [[nodiscard]] float decode(uint32_t bits) const {
    if (fnuz_ && bits == nan()) return NAN;
    const uint32_t size = bits % sign_;
    float value = has_infinity_ && size == overflow() ? INFINITY : NAN;
    if (size < overflow()) value = static_cast<float>(values_[size]);
    return bits >= sign_ ? -value : value;
  }

  [[nodiscard]] uint32_t encode(float value) const {
    if (std::isnan(value) || (std::isinf(value) && !has_infinity_)) return nan();
    const double size = std::fabs(value);
    auto bits = static_cast<uint32_t>(std::ranges::lower_bound(values_, size) - values_.begin());
    if (bits > 0 && bits <= overflow()) {
      const double middle = (values_[bits - 1] + values_[bits]) / 2;
      if (size < middle || (size == middle && bits % 2 == 1)) --bits;
    }
    if (fnuz_ && bits == 0) return 0;
    const bool clamps = patterns() == 256 && std::isfinite(value);
    return std::min(bits, overflow() - (clamps ? 1 : 0)) + (std::signbit(value) ? sign_ : 0);
  }

  /// Every value, every tie between neighbours, and the fp32 on each side of them, in both signs.
  [[nodiscard]] std::vector<float> rounding_cases() const {
    std::vector<float> cases{INFINITY, -INFINITY, NAN, -NAN, 3.4028235e38F, -3.4028235e38F};
    for (uint32_t bits = 0; bits < overflow(); ++bits) {
      for (const double exact : {values_[bits], (values_[bits] + values_[bits + 1]) / 2}) {
        const auto at = static_cast<float>(exact);
        for (const float near : {std::nextafter(at, 0.0F), at, std::nextafter(at, INFINITY)}) {
          cases.push_back(near);
          cases.push_back(-near);
        }
      }
    }
    return cases;
  }

 private:
  /// The first pattern that isn't finite. Its entry is the value that it would have had.
  [[nodiscard]] uint32_t overflow() const { return static_cast<uint32_t>(values_.size()) - 1; }

  uint32_t sign_;
  bool has_infinity_;
  bool fnuz_;
  std::vector<double> values_;
};

}  // namespace rf::test
