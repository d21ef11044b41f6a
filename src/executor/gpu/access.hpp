// Reads and writes users' buffers, which may start anywhere and end in mid-Pack.
#pragma once

#include "platform/device.hpp"
#include "schedule/step.hpp"

namespace rf::kernels {

using device::Keep;
using device::Pack;

inline constexpr uint32_t kPack = sizeof(Pack);

/// An operand, resolved to some bytes.
struct alignas(16) Entry {
  std::byte* at;
  uint32_t bytes;
  Place place;
  Form form;
  uint8_t link;
  Keep keep;
};

RF_DEVICE uint32_t low_bits(const std::byte* at) {
  return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(at));
}

/// Reads exactly `bytes`, 1 to 16. The rest of the Pack is zero.
RF_DEVICE Pack load_bytes(const std::byte* at, uint32_t bytes) {
  const uint32_t odd = low_bits(at) | bytes;
  if (odd % kPack == 0) return device::load(at);
  if (odd % 4 == 0) {
    Pack pack{};
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) {
      if (4 * i < bytes) pack.word[i] = reinterpret_cast<const uint32_t*>(at)[i];
    }
    return pack;
  }
  uint64_t low = 0;
  uint64_t high = 0;
#pragma unroll 1
  for (uint32_t i = bytes; i-- > 0;) {
    high = high << 8 | low >> 56;
    low = low << 8 | static_cast<uint8_t>(at[i]);
  }
  return Pack::of(low, high);
}

/// Writes exactly `bytes`, 1 to 16.
RF_DEVICE void store_bytes(std::byte* at, const Pack& pack, uint32_t bytes) {
  const uint32_t odd = low_bits(at) | bytes;
  if (odd % kPack == 0) {
    device::store(at, pack);
  } else if (odd % 4 == 0) {
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) {
      if (4 * i < bytes) reinterpret_cast<uint32_t*>(at)[i] = pack.word[i];
    }
  } else {
    uint64_t low = pack.half(0);
    uint64_t high = pack.half(1);
#pragma unroll 1
    for (uint32_t i = 0; i < bytes; ++i) {
      at[i] = static_cast<std::byte>(low);
      low = low >> 8 | high << 56;
      high >>= 8;
    }
  }
}

}  // namespace rf::kernels
