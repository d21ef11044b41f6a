// A CPU rank's elements as float32, one at a time.
#pragma once

#include <cmath>
#include <cstring>
#include <type_traits>

#include "base/float_formats.hpp"

namespace rf::stages {

template <rfDataType_t Type>
struct CpuFloats {
  static constexpr rfDataType_t kType = Type;
  using Format = std::conditional_t<Type == rfFloat16, Float16, Bfloat16>;

  static float load(const std::byte* elements, size_t index) {
    std::conditional_t<Type == rfFloat32, float, uint16_t> element{};
    std::memcpy(&element, elements + index * sizeof element, sizeof element);
    if constexpr (Type == rfFloat32) {
      return element;
    } else {
      return Format::widen(element);
    }
  }

  /// Every NaN is stored with the bits that a kernel gives it.
  static void store(std::byte* elements, size_t index, float value) {
    if constexpr (Type == rfFloat32) {
      const uint32_t bits = std::isnan(value) ? 0x7fffffff : bits_as<uint32_t>(value);
      std::memcpy(elements + index * sizeof bits, &bits, sizeof bits);
    } else {
      const auto bits = static_cast<uint16_t>(Format::narrow(value));
      std::memcpy(elements + index * sizeof bits, &bits, sizeof bits);
    }
  }
};

/// Calls `body` with the CpuFloats of float16, bfloat16 or float32.
template <class Body>
void with_floats(rfDataType_t type, Body body) {
  if (type == rfFloat16) return body(CpuFloats<rfFloat16>{});
  if (type == rfBfloat16) return body(CpuFloats<rfBfloat16>{});
  body(CpuFloats<rfFloat32>{});
}

}  // namespace rf::stages
