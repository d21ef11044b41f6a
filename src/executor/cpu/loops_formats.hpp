// How each element type becomes a vector of accumulators and back: base/float_formats.hpp, on
// vectors. `Isa` is a type local to the including file, so no instantiation is shared between
// instruction sets. It gives the vector's size and the conversions that need its own instructions.
#pragma once

#include <cfloat>
#include <cstdint>
#include <type_traits>

#include "base/float_formats.hpp"

#define RF_LOOP_INLINE [[gnu::always_inline]] inline

namespace rf::cpu {

template <class T, size_t Lanes>
struct VectorOf {
  // GCC drops a dependent attribute from an alias.
  typedef T Type __attribute__((vector_size(sizeof(T) * Lanes)));
};
template <class T, size_t Lanes>
using Vector = typename VectorOf<T, Lanes>::Type;

/// Unlike bits_as this takes no address, so sanitizers leave the value in its register.
template <class To, class From>
RF_LOOP_INLINE To lanes_as(From from) {
  return __builtin_bit_cast(To, from);
}

/// The types of a format whose elements are E and whose accumulators are A.
template <class Isa, class E, class A>
struct Format {
  static constexpr size_t kLanes = Isa::kBytes / sizeof(A);
  using Element = E;
  using Scalar = A;
  using Stored = Vector<E, kLanes>;
  using Acc = Vector<A, kLanes>;
};

/// Signed integers too: they differ only in how they compare and divide.
template <class Isa, class T>
struct IntegerFormat : Format<Isa, T, T> {
  using Acc = typename Format<Isa, T, T>::Acc;
  RF_LOOP_INLINE static Acc widen(Acc stored) { return stored; }
  RF_LOOP_INLINE static Acc narrow(Acc value) { return value; }
};

/// Which NaN an operation yields depends on the device and on the compiler's order of operands.
template <class Acc>
RF_LOOP_INLINE Acc with_one_nan(Acc value) {
  const auto nan = value != value;  // NOLINT(misc-redundant-expression)
  using Signed = std::remove_const_t<decltype(nan)>;
  constexpr auto kAllButSign = std::conditional_t<sizeof(value[0]) == 4, int32_t, int64_t>(
      sizeof(value[0]) == 4 ? INT32_MAX : INT64_MAX);
  return nan ? lanes_as<Acc>(Signed{} + kAllButSign) : value;
}

template <class Isa, class T>
struct NativeFloatFormat : Format<Isa, T, T> {
  using Acc = typename Format<Isa, T, T>::Acc;
  RF_LOOP_INLINE static T largest() { return static_cast<T>(sizeof(T) == 4 ? FLT_MAX : DBL_MAX); }
  RF_LOOP_INLINE static Acc widen(Acc stored) { return stored; }
  RF_LOOP_INLINE static Acc narrow(Acc value) { return with_one_nan(value); }
};

template <class Isa>
struct Bfloat16Format : Format<Isa, uint16_t, float> {
  using Stored = typename Format<Isa, uint16_t, float>::Stored;
  using Acc = typename Format<Isa, uint16_t, float>::Acc;
  using Words = Vector<uint32_t, Isa::kBytes / 4>;

  RF_LOOP_INLINE static float largest() { return Bfloat16::widen(Bfloat16::kLargest); }
  RF_LOOP_INLINE static Acc widen(Stored stored) {
    return lanes_as<Acc>(Isa::expand(stored) << 16);
  }
  RF_LOOP_INLINE static Stored narrow(Acc value) {
    const auto bits = lanes_as<Words>(value);
    const Words rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    // NOLINTNEXTLINE(misc-redundant-expression)
    return Isa::to_16_bits(value != value ? Words{} + Bfloat16::kNan : rounded);
  }
};

template <class Isa, class Small, class E>
struct SmallFloatFormat : Format<Isa, E, float> {
  using Stored = typename Format<Isa, E, float>::Stored;
  using Acc = typename Format<Isa, E, float>::Acc;
  using Words = Vector<uint32_t, Isa::kBytes / 4>;
  /// Magnitudes are compared as signed numbers, which every instruction set can do.
  using Ints = Vector<int32_t, Isa::kBytes / 4>;

  static constexpr int32_t kNan = Small::kNan;
  static constexpr int32_t kInfinity = Small::kInfinity;
  static constexpr int32_t kRebias = Small::kRebias;
  static constexpr int32_t kBase = Small::kSubnormalBase;
  static constexpr int32_t kWideInfinity = 0x7f800000;

  RF_LOOP_INLINE static float largest() { return Small::widen(Small::kLargest); }

  RF_LOOP_INLINE static Acc widen(Stored stored) {
    if constexpr (sizeof(E) == 2 && Isa::kConvertsHalves) {
      return Isa::from_halves(stored);
    } else {
      const Words bits = Isa::expand(stored);
      const Ints size = lanes_as<Ints>(bits) & static_cast<int32_t>(Small::kMagnitude);
      const Acc subnormal = lanes_as<Acc>(size + kBase) - lanes_as<float>(kBase);
      Ints wide = size < (1 << (23 - Small::kDropped)) ? lanes_as<Ints>(subnormal)
                                                       : (size << Small::kDropped) + kRebias;
      wide |= (size >= kInfinity) & kWideInfinity;  // the mantissa tells a NaN from an infinity
      if constexpr (Small::kFnuz) wide |= (lanes_as<Ints>(bits) == kNan) & INT32_MAX;
      return lanes_as<Acc>(lanes_as<Words>(wide) | bits >> Small::kSignShift << 31);
    }
  }

  RF_LOOP_INLINE static Stored narrow(Acc value) {
    if constexpr (sizeof(E) == 1) {
      return Isa::to_8_bits(round(value, Small::kLargest));
    } else if constexpr (Isa::kConvertsHalves) {
      return Isa::to_halves(with_one_nan(value));
    } else {
      return Isa::to_16_bits(round(value, kInfinity));
    }
  }

 private:
  RF_LOOP_INLINE static Words round(Acc value, int32_t on_overflow) {
    constexpr uint32_t kDropped = Small::kDropped;
    const Words size = lanes_as<Words>(value) & 0x7fffffff;
    const auto ordered = lanes_as<Ints>(size);
    const Words subnormal =
        lanes_as<Words>(lanes_as<Acc>(size) + lanes_as<float>(kBase)) - Small::kSubnormalBase;
    const Words normal =
        (size + ((1U << (kDropped - 1)) - 1 - Small::kRebias) + (size >> kDropped & 1)) >> kDropped;
    auto bits = lanes_as<Ints>(ordered < kRebias + (1 << 23) ? subnormal : normal);
    bits = bits > on_overflow ? Ints{} + on_overflow : bits;
    bits = ordered == kWideInfinity ? Ints{} + kInfinity : bits;
    bits = ordered > kWideInfinity ? Ints{} + kNan : bits;
    Words sign = lanes_as<Words>(value) >> 31 << Small::kSignShift;
    if constexpr (Small::kFnuz) sign &= lanes_as<Words>(bits != 0);
    return lanes_as<Words>(bits) | (sign & lanes_as<Words>(bits != kNan));
  }
};

}  // namespace rf::cpu
