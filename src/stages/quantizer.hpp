// The quantized format, for kernels and the CPU alike. docs/inference.md derives its error bound.
//
// A block of 32 values has a step, and each value is a whole number of steps from -Q to Q, where Q
// is 2^(bits - 1) - 1. If a block holds NaN or an infinity, the step's sign bit says so: -Q and Q
// are then the infinities, -Q - 1 is NaN, and the finite values make do with Q - 1.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays): they are registers in kernels
#include <type_traits>

#include "base/float_formats.hpp"
#include "executor/gpu/work.hpp"

namespace rf::stages {

/// What one thread of a kernel takes.
struct Octet {
  static constexpr uint32_t kValues = 8;
  static constexpr uint32_t kPerBlock = 4;
  float value[kValues];
};

/// Of some values: the bits of the largest finite magnitude, and a sign bit if any isn't finite.
struct Extent {
  static constexpr uint32_t kSpecial = 0x80000000;
  static constexpr uint32_t kInfinity = 0x7f800000;
  uint32_t bits = 0;

  RF_SHARED void add(Extent other) {
    const uint32_t mine = bits & ~kSpecial;
    const uint32_t theirs = other.bits & ~kSpecial;
    bits = (mine > theirs ? mine : theirs) | ((bits | other.bits) & kSpecial);
  }
  RF_SHARED static Extent of(const Octet& octet) {
    const auto largest_below = [&](uint32_t limit) {
      uint32_t largest = 0;
      for (const float value : octet.value) {
        const uint32_t size = bits_as<uint32_t>(value) & ~kSpecial;
        largest = size < limit && size > largest ? size : largest;
      }
      return largest;
    };
    const uint32_t largest = largest_below(kSpecial);
    return {largest < kInfinity ? largest : largest_below(kInfinity) | kSpecial};
  }
};

inline constexpr float kLargestFloat = 0x1.fffffep127F;

/// Takes a finite value that is too large back to `limit`, and leaves NaN and infinity alone.
RF_SHARED float clamp_finite(float value, float limit) {
  const float size = __builtin_fabsf(value);
  return size > limit && size <= kLargestFloat ? __builtin_copysignf(limit, value) : value;
}

struct QuantizedArguments {
  kernels::StageFrame frame;
  std::byte* values;   ///< the segment of sendbuff, or of recvbuff
  std::byte* parts;    ///< one for each rank
  std::byte* reduced;  ///< the part that holds their sum
  uint32_t count;      ///< of the values. Zeros fill the rest of the parts.
  uint32_t part_octets;
  uint32_t part_bytes;
  uint32_t ranks;
  uint32_t bits;
  bool averages;
  bool one_hop;  ///< see QuantizedSegment::one_hop

  /// That the values are cut into.
  [[nodiscard]] RF_SHARED uint32_t octets() const { return part_octets * (one_hop ? 1 : ranks); }
};

/// An Octet's codes are its values plus Q + 1, and take `Bits` bytes. A part holds the first four
/// of those for each Octet, then the rest, and then the steps. A step is a bfloat16, rounded up, or
/// for float32 values a float32.
template <rfDataType_t Type, uint32_t Bits>
class Quantizer {
 public:
  RF_SHARED explicit Quantizer(const QuantizedArguments& given) : given_(given) {}

  [[nodiscard]] RF_SHARED static uint32_t step_for(Extent extent) {
    constexpr uint32_t kDropped = (1U << kStepShift) - 1;
    const auto largest = bits_as<float>(extent.bits & ~Extent::kSpecial);
    const auto levels = static_cast<float>(kZero - 1 - (extent.bits >> 31));
    const float step = largest / levels;
    const uint32_t enough = bits_as<uint32_t>(step) + (step * levels < largest ? 1 : 0);
    return ((enough + kDropped) & ~kDropped) | (extent.bits & Extent::kSpecial);
  }

  /// Writes one Octet of a part, and the first of a block writes its step.
  RF_SHARED void write(std::byte* part, uint32_t at, const Octet& octet, uint32_t step) const {
    const uint64_t codes = encode(octet, step);
    reinterpret_cast<uint32_t*>(part)[at] = static_cast<uint32_t>(codes);
    if constexpr (Bits > 4) rests_of(part)[at] = static_cast<Rest>(codes >> 32);
    if (at % Octet::kPerBlock == 0) steps_of(part)[at / Octet::kPerBlock] = step >> kStepShift;
  }

  /// Over all parts, in rank order. An average halves its terms too, so that no rounding makes
  /// their sum overflow.
  [[nodiscard]] RF_SHARED Octet reduce(uint32_t at) const {
    const float factor = given_.averages ? 0.5F / static_cast<float>(given_.ranks) : 1;
    Octet total{};
    for (uint32_t rank = 0; rank < given_.ranks; ++rank) {
      const Octet term = read(part(rank), at);
      for (uint32_t i = 0; i < Octet::kValues; ++i) total.value[i] += term.value[i] * factor;
    }
    if (!given_.averages) return total;
    for (float& value : total.value) value = 2 * clamp_finite(value, kLargestFloat / 2);
    return total;
  }

  /// Of the segment. An average of finite values is finite.
  [[nodiscard]] RF_SHARED Octet result(uint32_t at) const {
    constexpr float kLargest = Type == rfFloat16    ? 65504
                               : Type == rfBfloat16 ? 0x1.fep127F
                                                    : kLargestFloat;
    Octet values =
        given_.one_hop ? reduce(at) : read(part(at / given_.part_octets), at % given_.part_octets);
    if (!given_.averages) return values;
    for (float& value : values.value) value = clamp_finite(value, kLargest);
    return values;
  }

  [[nodiscard]] RF_SHARED std::byte* part(uint32_t index) const {
    return given_.parts + size_t{index} * given_.part_bytes;
  }

 private:
  using Step = std::conditional_t<Type == rfFloat32, uint32_t, uint16_t>;
  using Rest = std::conditional_t<Bits == 8, uint32_t, uint16_t>;
  static constexpr uint32_t kStepShift = 32 - 8 * sizeof(Step);
  static constexpr uint32_t kZero = 1U << (Bits - 1);  ///< the code of 0
  static constexpr uint32_t kLast = 2 * kZero - 1;
  /// A whole number of steps plus this has its code in its low bits.
  static constexpr float kBias = 0x1p23F + kZero;
  /// Steps outside this range need care, and so do those with a sign bit.
  static constexpr uint32_t kLeastPlainStep = (127 - 100) << 23;
  static constexpr uint32_t kMostPlainStep = (127 + 120) << 23;

  [[nodiscard]] RF_SHARED Rest* rests_of(std::byte* part) const {
    return reinterpret_cast<Rest*>(part + 4 * given_.part_octets);
  }
  [[nodiscard]] RF_SHARED Step* steps_of(std::byte* part) const {
    return reinterpret_cast<Step*>(part + Bits * given_.part_octets);
  }

  [[nodiscard]] RF_SHARED static uint64_t encode(Octet octet, uint32_t step) {
    auto size = bits_as<float>(step & ~Extent::kSpecial);
    if (step < kLeastPlainStep || step > kMostPlainStep) {
      // The values become numbers of steps. A tiny step's reciprocal would overflow.
      const float boost = size < 1 ? 0x1p64F : 1;
      const float reciprocal = size == 0 ? 0 : 1 / (size * boost);
      for (float& value : octet.value) {
        const uint32_t magnitude = bits_as<uint32_t>(value) & ~Extent::kSpecial;
        value = magnitude < Extent::kInfinity    ? value * boost * reciprocal
                : magnitude == Extent::kInfinity ? __builtin_copysignf(kZero - 1, value)
                                                 : -static_cast<float>(kZero);
      }
      size = 1;
    }
    const float reciprocal = 1 / size;
    uint64_t codes = 0;
    for (uint32_t i = 0; i < Octet::kValues; ++i) {
      codes |= uint64_t{bits_as<uint32_t>(octet.value[i] * reciprocal + kBias) & kLast} << Bits * i;
    }
    return codes;
  }

  [[nodiscard]] RF_SHARED Octet read(std::byte* part, uint32_t at) const {
    uint64_t codes = reinterpret_cast<uint32_t*>(part)[at];
    if constexpr (Bits > 4) codes |= uint64_t{rests_of(part)[at]} << 32;
    const uint32_t step = uint32_t{steps_of(part)[at / Octet::kPerBlock]} << kStepShift;
    const auto size = bits_as<float>(step & ~Extent::kSpecial);
    const auto code_of = [&](uint32_t i) {
      return static_cast<uint32_t>(codes >> Bits * i) & kLast;
    };
    Octet octet;
    for (uint32_t i = 0; i < Octet::kValues; ++i) {
      octet.value[i] = (bits_as<float>(bits_as<uint32_t>(0x1p23F) | code_of(i)) - kBias) * size;
    }
    if (step <= kMostPlainStep) return octet;
    for (uint32_t i = 0; i < Octet::kValues; ++i) {
      const uint32_t code = code_of(i);
      const uint32_t sign = code < kZero ? Extent::kSpecial : 0;
      // A step that was rounded up can take a finite value past the largest.
      uint32_t bits = lesser(bits_as<uint32_t>(octet.value[i]), sign | (Extent::kInfinity - 1));
      if (step >> 31 != 0 && (code == 1 || code == kLast)) bits = sign | Extent::kInfinity;
      octet.value[i] = bits_as<float>(code == 0 ? 0x7fffffff : bits);
    }
    return octet;
  }

  const QuantizedArguments& given_;
};

/// Calls `body` with the Quantizer for the call's bits.
template <rfDataType_t Type, class Body>
RF_SHARED void with_quantizer(const QuantizedArguments& given, Body body) {
  if (given.bits == 8) return body(Quantizer<Type, 8>(given));
  if (given.bits == 6) return body(Quantizer<Type, 6>(given));
  body(Quantizer<Type, 4>(given));
}

}  // namespace rf::stages
// NOLINTEND(modernize-avoid-c-arrays)
