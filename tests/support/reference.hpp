// What the tests hold to be right, worked out from the formats' definitions with <cmath>. It shares
// no code with the library. An element is its bits, in the low end of a uint64_t.
#pragma once

#include <ringfence/ringfence.h>

#include <array>
#include <cstdint>
#include <span>

namespace rf::test {

struct Format {
  rfDataType_t type;
  const char* name;
  size_t bytes;
  int exponent_bits;  ///< 0 for an integer
  bool is_signed;

  [[nodiscard]] bool is_float() const { return exponent_bits > 0; }
  [[nodiscard]] int bits() const { return static_cast<int>(bytes) * 8; }
  [[nodiscard]] int fraction_bits() const { return bits() - 1 - exponent_bits; }
  [[nodiscard]] uint64_t mask() const { return UINT64_MAX >> (64 - bits()); }
  /// The largest finite value of a float.
  [[nodiscard]] double largest() const;

  [[nodiscard]] double decode(uint64_t element) const;
  /// Rounds to nearest even. An integer format takes whole values only.
  [[nodiscard]] uint64_t encode(double value) const;
};

inline constexpr std::array<Format, 12> kFormats{{
    {rfInt8, "int8", 1, 0, true},
    {rfUint8, "uint8", 1, 0, false},
    {rfInt32, "int32", 4, 0, true},
    {rfUint32, "uint32", 4, 0, false},
    {rfInt64, "int64", 8, 0, true},
    {rfUint64, "uint64", 8, 0, false},
    {rfFloat16, "float16", 2, 5, true},
    {rfFloat32, "float32", 4, 8, true},
    {rfFloat64, "float64", 8, 11, true},
    {rfBfloat16, "bfloat16", 2, 8, true},
    {rfFloat8e4m3, "float8e4m3", 1, 4, true},
    {rfFloat8e5m2, "float8e5m2", 1, 5, true},
}};

inline const Format& format_of(rfDataType_t type) { return kFormats.at(type); }

enum class Operator : uint8_t { Sum, Prod, Max, Min, Avg, PreMulSum };
inline constexpr std::array kOperators{Operator::Sum, Operator::Prod, Operator::Max,
                                       Operator::Min, Operator::Avg,  Operator::PreMulSum};

/// One element of each rank, combined in rank order and rounded once. The elements of a PreMulSum
/// have been multiplied already, which is a Prod of two.
uint64_t reduce(const Format& format, Operator op, std::span<const uint64_t> elements);

}  // namespace rf::test
