// What a reduction computes. The CPU's loops and the kernels give the same bits.
//
// - Sources are widened to the accumulator (fp32 for narrower floats, else the type itself),
//   combined from first to last, and narrowed once, to nearest even. Nothing is fused or flushed.
// - max is `b > a || b is NaN ? b : a` for accumulator a and next source b; min likewise.
// - A NaN is narrowed to the one with every bit set but the sign, or to FNUZ's only one. Wide
//   targets aren't narrowed.
// - fp8 clamps finite values to its largest. An infinity stays one in OCP e5m2, and is else NaN.
// - Integers wrap. Their average is the wrapped sum over the ranks, rounded towards zero.
// - A float average multiplies Raw sources by average_scale, so that sums stay finite, and Finish
//   divides by average_divisor. A finite accumulator is clamped to the type's largest value after
//   that division and when narrowed.
// - PreMulSum replaces this rank's own elements by their product with its scalar, narrowed,
//   wherever a step reads them. From there on it is a sum.
#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace rf {

RF_SHARED constexpr bool is_training_type(rfDataType_t type) {
  return type == rfFloat32 || type == rfFloat16 || type == rfBfloat16;
}

struct Reduction {
  rfDataType_t type = rfUint8;
  Op op = Op::Sum;
  uint32_t ranks = 1;
  uint64_t scalar = 0;  ///< PreMulSum: the bits of one element, in the low bytes

  /// One over the least power of two that isn't below `ranks`, so multiplying by it is exact.
  [[nodiscard]] RF_SHARED float average_scale() const {
    float scale = 1;
    for (uint32_t power = 1; power < ranks; power *= 2) scale *= 0.5F;
    return scale;
  }
  [[nodiscard]] RF_SHARED float average_divisor() const {
    return static_cast<float>(ranks) * average_scale();
  }
  /// A sum of a type that training uses, or its average where that takes no division.
  [[nodiscard]] RF_SHARED bool common() const {
    return is_training_type(type) &&
           (op == Op::Sum || (op == Op::Avg && (ranks & (ranks - 1)) == 0));
  }
};

}  // namespace rf
