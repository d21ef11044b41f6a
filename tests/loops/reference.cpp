#include "loops/reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace rf::test {
namespace {

template <class T>
T read(const void* data) {
  T value{};
  std::memcpy(&value, data, sizeof value);
  return value;
}

template <class T>
uint64_t integer_result(const Reduction& reduction, std::span<const cpu::Source> sources,
                        size_t index, bool finish) {
  T acc{};
  for (const cpu::Source& source : sources) {
    T next = read<T>(source.data + (index * sizeof(T)));
    if (reduction.op == Op::PreMulSum && source.own) {
      __builtin_mul_overflow(next, static_cast<T>(reduction.scalar), &next);
    }
    if (&source == sources.data()) {
      acc = next;
    } else if (reduction.op == Op::Max || reduction.op == Op::Min) {
      acc = reduction.op == Op::Max ? std::max(acc, next) : std::min(acc, next);
    } else if (reduction.op == Op::Prod) {
      __builtin_mul_overflow(acc, next, &acc);
    } else {
      __builtin_add_overflow(acc, next, &acc);
    }
  }
  if (reduction.op == Op::Avg && finish) acc = static_cast<T>(acc / int64_t{reduction.ranks});
  return static_cast<uint64_t>(acc);
}

template <class T>
T combine(Op op, T acc, T next) {
  if (std::isnan(acc) || std::isnan(next)) return NAN;
  if (op == Op::Max) return std::max(acc, next);
  if (op == Op::Min) return std::min(acc, next);
  return op == Op::Prod ? acc * next : acc + next;
}

/// T is the accumulator.
template <class T>
uint64_t float_result(const Reduction& reduction, std::span<const cpu::Source> sources, Form target,
                      size_t index, bool finish) {
  const ReferenceFloat* narrow = narrow_float(reduction.type);
  const auto value_at = [&](const void* data, Form form) -> T {
    if (narrow == nullptr || form == Form::Wide) return read<T>(data);
    return narrow->decode(narrow->patterns() == 256 ? read<uint8_t>(data) : read<uint16_t>(data));
  };
  const bool average = reduction.op == Op::Avg;
  const auto power = static_cast<T>(std::bit_ceil(reduction.ranks));

  T acc{};
  for (const cpu::Source& source : sources) {
    T next = value_at(source.data + (index * width(reduction.type, source.form)), source.form);
    if (average && source.form == Form::Raw) next /= power;
    if (reduction.op == Op::PreMulSum && source.own) {
      next *= value_at(&reduction.scalar, Form::Raw);
      if (narrow != nullptr) next = narrow->decode(narrow->encode(static_cast<float>(next)));
    }
    acc = &source == sources.data() ? next : combine(reduction.op, acc, next);
  }

  const bool narrows = narrow != nullptr && target != Form::Wide;
  if (average && std::isfinite(acc) && (finish || narrows)) {
    const T largest = narrow != nullptr ? narrow->largest() : std::numeric_limits<T>::max();
    if (finish) acc /= static_cast<T>(reduction.ranks) / power;
    acc = std::clamp(acc, -largest, largest);
  }
  if (narrows) return narrow->encode(static_cast<float>(acc));
  if (std::isnan(acc)) return sizeof(T) == 4 ? INT32_MAX : INT64_MAX;
  return sizeof(T) == 4 ? read<uint32_t>(&acc) : std::bit_cast<uint64_t>(static_cast<double>(acc));
}

uint64_t result(const Reduction& reduction, std::span<const cpu::Source> sources, Form target,
                size_t index, bool finish) {
  switch (reduction.type) {
    case rfInt8:
      return integer_result<int8_t>(reduction, sources, index, finish);
    case rfUint8:
      return integer_result<uint8_t>(reduction, sources, index, finish);
    case rfInt32:
      return integer_result<int32_t>(reduction, sources, index, finish);
    case rfUint32:
      return integer_result<uint32_t>(reduction, sources, index, finish);
    case rfInt64:
      return integer_result<int64_t>(reduction, sources, index, finish);
    case rfUint64:
      return integer_result<uint64_t>(reduction, sources, index, finish);
    case rfFloat64:
      return float_result<double>(reduction, sources, target, index, finish);
    default:
      return float_result<float>(reduction, sources, target, index, finish);
  }
}

}  // namespace

const ReferenceFloat* narrow_float(rfDataType_t type) {
  static const ReferenceFloat float16(5, 10, true);
  static const ReferenceFloat bfloat16(8, 7, true);
  static const ReferenceFloat e4m3(4, 3, false);
  static const ReferenceFloat e5m2(5, 2, true);
  static const ReferenceFloat e4m3_fnuz(4, 3, false, true);
  static const ReferenceFloat e5m2_fnuz(5, 2, false, true);
  if (type == rfFloat8e4m3fnuz) return &e4m3_fnuz;
  if (type == rfFloat8e5m2fnuz) return &e5m2_fnuz;
  if (type == rfFloat16) return &float16;
  if (type == rfBfloat16) return &bfloat16;
  if (type == rfFloat8e4m3) return &e4m3;
  return type == rfFloat8e5m2 ? &e5m2 : nullptr;
}

size_t width(rfDataType_t type, Form form) {
  return form == Form::Wide && narrow_float(type) != nullptr ? sizeof(float) : size_of(type);
}

std::vector<std::byte> expected(const Reduction& reduction, std::span<const cpu::Source> sources,
                                Form target, size_t count, bool finish) {
  static_assert(std::endian::native == std::endian::little);
  const size_t size = width(reduction.type, target);
  std::vector<std::byte> bytes(count * size);
  for (size_t index = 0; index < count; ++index) {
    const uint64_t bits = result(reduction, sources, target, index, finish);
    std::memcpy(&bytes[index * size], &bits, size);
  }
  return bytes;
}

}  // namespace rf::test
