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

/// An Octet's values plus Q + 1. The low 4 bits of each are in one word, and the rest in the other.
struct Codes {
  uint32_t low;
  uint32_t high;
};

/// Of some values: the bits of the largest finite magnitude, and a sign bit if any isn't finite.
struct Extent {
  static constexpr uint32_t kSpecial = 0x80000000;
  uint32_t bits = 0;

  RF_SHARED void add(Extent other) {
    const uint32_t mine = bits & ~kSpecial;
    const uint32_t theirs = other.bits & ~kSpecial;
    bits = (mine > theirs ? mine : theirs) | ((bits | other.bits) & kSpecial);
  }
  RF_SHARED static Extent of(const Octet& octet) {
    uint32_t largest = 0;
    uint32_t special = 0;
    for (const float value : octet.value) {
      const uint32_t size = bits_as<uint32_t>(value) & ~kSpecial;
      const bool finite = size < 0x7f800000;
      largest = finite && size > largest ? size : largest;
      special |= finite ? 0 : kSpecial;
    }
    return {largest | special};
  }
};

inline constexpr float kLargestFloat = 0x1.fffffep127F;

/// Takes a finite value that is too large back to `limit`, and leaves NaN and infinity alone.
RF_SHARED float clamp_finite(float value, float limit) {
  const float size = __builtin_fabsf(value);
  return size > limit && size <= kLargestFloat ? __builtin_copysignf(limit, value) : value;
}

/// A rank's share of a segment is a part: its Octets' low words, their high bits, and the steps.
/// A step is a bfloat16, rounded up, or for float32 values a float32.
template <rfDataType_t Type>
class Quantizer {
 public:
  RF_SHARED Quantizer(uint32_t bits, uint32_t part_octets) : bits_(bits), octets_(part_octets) {}

  [[nodiscard]] RF_SHARED uint32_t step_for(Extent extent) const {
    constexpr uint32_t kDropped = Type == rfFloat32 ? 0 : 0xffff;
    const auto largest = bits_as<float>(extent.bits & ~Extent::kSpecial);
    const float levels = levels_of(extent.bits);
    const float step = largest / levels;
    const uint32_t enough = bits_as<uint32_t>(step) + (step * levels < largest ? 1 : 0);
    return ((enough + kDropped) & ~kDropped) | (extent.bits & Extent::kSpecial);
  }

  [[nodiscard]] RF_SHARED Codes encode(const Octet& octet, uint32_t step) const {
    constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
    const auto size = bits_as<float>(step & ~Extent::kSpecial);
    const float boost = size < 0x1p-100F ? 0x1p64F : 1;  // or the reciprocal would overflow
    const float reciprocal = size == 0 ? 0 : 1 / (size * boost);
    Codes codes{0, 0};
    for (uint32_t i = 0; i < Octet::kValues; ++i) {
      const float value = octet.value[i];
      uint32_t code = bits_as<uint32_t>(value * boost * reciprocal + kRounder) -
                      bits_as<uint32_t>(kRounder) + zero();
      const uint32_t magnitude = bits_as<uint32_t>(value) & 0x7fffffff;
      if (magnitude >= 0x7f800000)
        code = magnitude > 0x7f800000 ? 0 : value < 0 ? 1 : 2 * zero() - 1;
      codes.low |= (code & 15) << 4 * i;
      codes.high |= code >> 4 << (bits_ - 4) * i;
    }
    return codes;
  }

  /// Writes one Octet of a part, and the first of a block writes its step.
  RF_SHARED void write(std::byte* part, uint32_t octet, const Codes& codes, uint32_t step) const {
    reinterpret_cast<uint32_t*>(part)[octet] = codes.low;
    if (bits_ == 8) reinterpret_cast<uint32_t*>(high_of(part))[octet] = codes.high;
    if (bits_ == 6) reinterpret_cast<uint16_t*>(high_of(part))[octet] = codes.high;
    if (octet % Octet::kPerBlock != 0) return;
    reinterpret_cast<Step*>(steps_of(part))[octet / Octet::kPerBlock] = step >> kStepShift;
  }

  [[nodiscard]] RF_SHARED Octet read(std::byte* part, uint32_t octet) const {
    Codes codes{reinterpret_cast<uint32_t*>(part)[octet], 0};
    if (bits_ == 8) codes.high = reinterpret_cast<uint32_t*>(high_of(part))[octet];
    if (bits_ == 6) codes.high = reinterpret_cast<uint16_t*>(high_of(part))[octet];
    const uint32_t step =
        uint32_t{reinterpret_cast<Step*>(steps_of(part))[octet / Octet::kPerBlock]} << kStepShift;
    return decode(codes, step);
  }

  /// In rank order. An average halves its terms too, so that no rounding makes their sum overflow.
  [[nodiscard]] RF_SHARED Octet reduce(std::byte* parts, uint32_t part_bytes, uint32_t ranks,
                                       bool averages, uint32_t octet) const {
    const float factor = averages ? 0.5F / static_cast<float>(ranks) : 1;
    Octet total{};
    for (uint32_t rank = 0; rank < ranks; ++rank) {
      const Octet term = read(parts + size_t{rank} * part_bytes, octet);
      for (uint32_t i = 0; i < Octet::kValues; ++i) total.value[i] += term.value[i] * factor;
    }
    if (!averages) return total;
    for (float& value : total.value) value = 2 * clamp_finite(value, kLargestFloat / 2);
    return total;
  }

  /// An average of finite values is finite.
  [[nodiscard]] RF_SHARED Octet result(std::byte* part, uint32_t octet, bool averages) const {
    constexpr float kLargest = Type == rfFloat16    ? 65504
                               : Type == rfBfloat16 ? 0x1.fep127F
                                                    : kLargestFloat;
    Octet values = read(part, octet);
    if (!averages) return values;
    for (float& value : values.value) value = clamp_finite(value, kLargest);
    return values;
  }

 private:
  using Step = std::conditional_t<Type == rfFloat32, uint32_t, uint16_t>;
  static constexpr uint32_t kStepShift = 32 - 8 * sizeof(Step);

  /// The code of 0, which is Q + 1.
  [[nodiscard]] RF_SHARED uint32_t zero() const { return 1U << (bits_ - 1); }
  [[nodiscard]] RF_SHARED float levels_of(uint32_t step) const {
    return static_cast<float>(zero() - 1 - (step >> 31));
  }
  [[nodiscard]] RF_SHARED std::byte* high_of(std::byte* part) const { return part + 4 * octets_; }
  [[nodiscard]] RF_SHARED std::byte* steps_of(std::byte* part) const {
    return part + bits_ * octets_;
  }

  [[nodiscard]] RF_SHARED uint32_t code_of(const Codes& codes, uint32_t i) const {
    return (codes.low >> 4 * i & 15) | (codes.high >> (bits_ - 4) * i & (zero() / 8 - 1)) << 4;
  }

  [[nodiscard]] RF_SHARED Octet decode(const Codes& codes, uint32_t step) const {
    constexpr uint32_t kLargeStep = (127 + 120) << 23;
    const auto size = bits_as<float>(step & ~Extent::kSpecial);
    Octet octet;
    for (uint32_t i = 0; i < Octet::kValues; ++i) {
      octet.value[i] = static_cast<float>(static_cast<int32_t>(code_of(codes, i) - zero())) * size;
    }
    if (step < kLargeStep) return octet;
    for (uint32_t i = 0; i < Octet::kValues; ++i) {
      const uint32_t code = code_of(codes, i);
      const uint32_t sign = code < zero() ? 0x80000000 : 0;
      // A step that was rounded up can take a finite value past the largest.
      uint32_t bits = lesser(bits_as<uint32_t>(octet.value[i]), sign | 0x7f7fffff);
      if (step >> 31 != 0 && (code == 1 || code == 2 * zero() - 1)) bits = sign | 0x7f800000;
      octet.value[i] = bits_as<float>(code == 0 ? 0x7fffffff : bits);
    }
    return octet;
  }

  uint32_t bits_;
  uint32_t octets_;
};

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
};

}  // namespace rf::stages
// NOLINTEND(modernize-avoid-c-arrays)
