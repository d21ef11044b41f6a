// A Pack of float16, bfloat16 or float32 elements as floats, in rows that start and end anywhere.
#pragma once

#include "executor/gpu/access.hpp"
#include "platform/side.hpp"

namespace rf::kernels {

template <rfDataType_t Type>
struct Floats {
  static constexpr uint32_t kCount = kPack / size_of(Type);
  float value[kCount];  // NOLINT(modernize-avoid-c-arrays)

  RF_DEVICE static Floats of(const Pack& pack) {
    Floats floats;
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t word = pack.word[i];
      if constexpr (Type == rfFloat32) {
        floats.value[i] = bits_as<float>(word);
      } else if constexpr (Type == rfFloat16) {
        widen_halves(word, floats.value[2 * i], floats.value[2 * i + 1]);
      } else {
        floats.value[2 * i] = bits_as<float>(word << 16);
        floats.value[2 * i + 1] = bits_as<float>(word & 0xffff0000);
      }
    }
    return floats;
  }

  /// Every NaN gets the same bits, on all devices.
  [[nodiscard]] RF_DEVICE Pack rounded() const {
    Pack pack;
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) {
      if constexpr (Type == rfFloat32) {
        const auto bits = bits_as<uint32_t>(value[i]);
        pack.word[i] = (bits & 0x7fffffff) > 0x7f800000 ? 0x7fffffff : bits;
      } else if constexpr (Type == rfFloat16) {
        pack.word[i] = narrow_halves(value[2 * i], value[2 * i + 1]);
      } else {
        pack.word[i] = narrow_bfloats(value[2 * i], value[2 * i + 1]);
      }
    }
    return pack;
  }

  RF_DEVICE void add(const Floats& other) {
#pragma unroll
    for (uint32_t i = 0; i < kCount; ++i) value[i] += other.value[i];
  }
};

/// Reads the first `bytes` of a Pack, 0 to 16 and even, and leaves the rest zero. `aligned` says
/// that they are all or none, at a Pack's alignment.
RF_DEVICE Pack load_floats(const std::byte* at, uint32_t bytes, bool aligned) {
  if (aligned) return bytes != 0 ? load(at) : Pack{};
  Pack pack{};
  // Rolled, here and below: ragged rows are rare, and every access in flight would take registers.
#pragma unroll 1
  for (uint32_t i = bytes / 2; i-- != 0;) {
#pragma unroll
    for (uint32_t w = 3; w != 0; --w) pack.word[w] = funnel(pack.word[w - 1], pack.word[w], 2);
    pack.word[0] = pack.word[0] << 16 | reinterpret_cast<const uint16_t*>(at)[i];
  }
  return pack;
}

RF_DEVICE void store_floats(std::byte* at, Pack pack, uint32_t bytes, bool aligned) {
  if (aligned) {
    if (bytes != 0) store(at, pack);
    return;
  }
#pragma unroll 1
  for (uint32_t i = 0; i < bytes / 2; ++i) {
    reinterpret_cast<uint16_t*>(at)[i] = static_cast<uint16_t>(pack.word[0]);
#pragma unroll
    for (uint32_t w = 0; w < 3; ++w) pack.word[w] = funnel(pack.word[w], pack.word[w + 1], 2);
    pack.word[3] >>= 16;
  }
}

/// Of the Pack at that offset in something `bytes` long.
template <class Size>
RF_DEVICE uint32_t pack_bytes(Size offset, Size bytes) {
  return offset < bytes ? static_cast<uint32_t>(lesser<Size>(kPack, bytes - offset)) : 0;
}

}  // namespace rf::kernels
