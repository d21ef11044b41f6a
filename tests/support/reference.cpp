#include "support/reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace rf::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int bias(const Format& format) { return (1 << (format.exponent_bits - 1)) - 1; }

uint64_t nan_of(const Format& format) { return format.mask() >> 1; }

/// The first magnitude that isn't finite. E4M3 has no infinity, and only one NaN.
uint64_t beyond_finite(const Format& format) {
  if (format.type == rfFloat8e4m3) return nan_of(format);
  return nan_of(format) >> format.fraction_bits() << format.fraction_bits();
}

int64_t sign_extended(const Format& format, uint64_t element) {
  const int spare = 64 - format.bits();
  return static_cast<int64_t>(element << spare) >> spare;
}

uint64_t reduce_integers(const Format& format, Operator op, std::span<const uint64_t> elements) {
  const auto less = [&](uint64_t a, uint64_t b) {
    return format.is_signed ? sign_extended(format, a) < sign_extended(format, b) : a < b;
  };
  if (op == Operator::Max) return std::ranges::max(elements, less);
  if (op == Operator::Min) return std::ranges::min(elements, less);
  uint64_t total = op == Operator::Prod ? 1 : 0;
  for (const uint64_t element : elements) {
    total = (op == Operator::Prod ? total * element : total + element) & format.mask();
  }
  if (op != Operator::Avg) return total;
  if (!format.is_signed) return total / elements.size();
  return static_cast<uint64_t>(sign_extended(format, total) / std::ssize(elements)) & format.mask();
}

template <class Real>
Real combine(Operator op, Real total, Real next) {
  if (op == Operator::Prod) return total * next;
  if (op == Operator::Max) return std::isnan(next) || next > total ? next : total;
  if (op == Operator::Min) return std::isnan(next) || next < total ? next : total;
  return total + next;
}

template <class Real>
uint64_t reduce_floats(const Format& format, Operator op, std::span<const uint64_t> elements) {
  // An average scales its terms by a power of two first, so that their sum stays finite.
  const Real scale =
      op == Operator::Avg ? 1 / static_cast<Real>(std::bit_ceil(elements.size())) : 1;
  const auto term = [&](uint64_t element) {
    return static_cast<Real>(format.decode(element)) * scale;
  };
  Real total = term(elements[0]);
  for (const uint64_t element : elements.subspan(1)) total = combine(op, total, term(element));
  if (op != Operator::Avg || !std::isfinite(total)) return format.encode(total);
  const double mean = total / (static_cast<Real>(elements.size()) * scale);
  return format.encode(std::clamp(mean, -format.largest(), format.largest()));
}

}  // namespace

double Format::largest() const { return decode(beyond_finite(*this) - 1); }

double Format::decode(uint64_t element) const {
  if (!is_float()) {
    return is_signed ? static_cast<double>(sign_extended(*this, element))
                     : static_cast<double>(element);
  }
  if (type == rfFloat64) return std::bit_cast<double>(element);
  const uint64_t magnitude = element & nan_of(*this);
  const double sign = magnitude == element ? 1 : -1;
  if (magnitude >= beyond_finite(*this)) {
    const bool infinite = magnitude == beyond_finite(*this) && type != rfFloat8e4m3;
    return infinite ? sign * kInfinity : std::numeric_limits<double>::quiet_NaN();
  }
  const uint64_t one = uint64_t{1} << fraction_bits();
  const int exponent = static_cast<int>(magnitude / one);
  const uint64_t significand = magnitude % one + (exponent > 0 ? one : 0);
  return sign * std::ldexp(significand, std::max(exponent, 1) - bias(*this) - fraction_bits());
}

uint64_t Format::encode(double value) const {
  if (!is_float()) return static_cast<uint64_t>(static_cast<int64_t>(value)) & mask();
  if (std::isnan(value) || (std::isinf(value) && type == rfFloat8e4m3)) return nan_of(*this);
  if (type == rfFloat64) return std::bit_cast<uint64_t>(value);
  const uint64_t sign = std::signbit(value) ? nan_of(*this) + 1 : 0;
  if (std::isinf(value)) return sign | beyond_finite(*this);
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - bias(*this));
  const double last_places =
      std::nearbyint(std::ldexp(std::abs(value), fraction_bits() - exponent));
  // The significand's leading one, and any carry out of it, add to the exponent field.
  const uint64_t magnitude =
      (static_cast<uint64_t>(exponent + bias(*this) - 1) << fraction_bits()) +
      static_cast<uint64_t>(last_places);
  const bool saturates = bytes == 1;
  return sign | std::min(magnitude, beyond_finite(*this) - (saturates ? 1 : 0));
}

uint64_t reduce(const Format& format, Operator op, std::span<const uint64_t> elements) {
  if (!format.is_float()) return reduce_integers(format, op, elements);
  return format.type == rfFloat64 ? reduce_floats<double>(format, op, elements)
                                  : reduce_floats<float>(format, op, elements);
}

}  // namespace rf::test
