// One thread reads and writes users' buffers, which may start anywhere and end in mid-Pack.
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

/// Reads 16 bytes of shared memory in one access, where the compiler would read each field as it is
/// needed. Every access waits its turn behind the movers' loads.
template <class T>
RF_DEVICE T at_once(const T& stored) {
  Pack pack = bits_as<Pack>(stored);
  device::need(pack);
  return bits_as<T>(pack);
}

RF_DEVICE uint32_t low_bits(const std::byte* at) {
  return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(at));
}

/// Chooses among registers, where `?:` on two array elements would choose among their addresses.
RF_DEVICE uint32_t chosen(bool first, uint32_t a, uint32_t b) { return first ? a : b; }

/// The word that starts 0 to 3 `bytes` into `low`, which `high` follows.
RF_DEVICE uint32_t funnel(uint32_t low, uint32_t high, uint32_t bytes) {
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> (8 * bytes & 31));
}

/// Reads a whole Pack that is aligned to 4 bytes.
RF_DEVICE Pack load_words(const std::byte* at) {
  const auto* words = reinterpret_cast<const uint32_t*>(at);
  return {{words[0], words[1], words[2], words[3]}};
}

/// Reads a whole Pack anywhere: the three aligned words in it, and the four bytes around those.
RF_DEVICE Pack load_skewed(const std::byte* at) {
  const uint32_t skew = low_bits(at) % 4;
  const uint32_t lead = 4 - skew;
  const auto* words = reinterpret_cast<const uint32_t*>(at + lead);
  uint32_t ends = 0;  // the first `lead` bytes, and the last `skew`
#pragma unroll
  for (uint32_t i = 0; i < 4; ++i) {
    ends |= uint32_t{static_cast<uint8_t>(at[i < lead ? i : 12 + i])} << 8 * i;
  }
  const uint32_t outer = funnel(ends, ends, lead % 4);
  return {{funnel(outer, words[0], skew), funnel(words[0], words[1], skew),
           funnel(words[1], words[2], skew), funnel(words[2], outer, skew)}};
}

/// Reads exactly `bytes`, 1 to 16. The rest of the Pack is zero.
RF_DEVICE Pack load_bytes(const std::byte* at, uint32_t bytes) {
  if (bytes == kPack) return low_bits(at) % 4 == 0 ? load_words(at) : load_skewed(at);
  Pack pack{};
  if ((low_bits(at) | bytes) % 4 == 0) {
#pragma unroll
    for (uint32_t i = 0; i < 3; ++i) {
      if (4 * i < bytes) pack.word[i] = reinterpret_cast<const uint32_t*>(at)[i];
    }
    return pack;
  }
  uint32_t each[kPack - 1];  // apart, so that no load waits for another
#pragma unroll
  for (uint32_t i = 0; i < kPack - 1; ++i) each[i] = i < bytes ? static_cast<uint8_t>(at[i]) : 0;
#pragma unroll
  for (uint32_t i = 0; i < kPack - 1; ++i) pack.word[i / 4] |= each[i] << i % 4 * 8;
  return pack;
}

/// Writes exactly `bytes`, 1 to 16: the aligned words among them, and the bytes on either side.
RF_DEVICE void store_bytes(std::byte* at, const Pack& pack, uint32_t bytes) {
  if (bytes == kPack && low_bits(at) % 4 == 0) {
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) reinterpret_cast<uint32_t*>(at)[i] = pack.word[i];
    return;
  }
  const uint32_t lead = (0 - low_bits(at)) % 4;
  const uint32_t words = (bytes - lesser(lead, bytes)) / 4;
  uint32_t rest = 0;
#pragma unroll
  for (uint32_t i = 0; i < 4; ++i) {
    const uint32_t word = funnel(pack.word[i], pack.word[lesser(i + 1, 3U)], lead);
    if (i < words) reinterpret_cast<uint32_t*>(at + lead)[i] = word;
    if (i == words) rest = word;
  }
  if ((lead | bytes) % 4 == 0) return;
#pragma unroll
  for (uint32_t i = 0; i < 3; ++i) {
    if (i < lesser(lead, bytes)) at[i] = static_cast<std::byte>(pack.word[0] >> 8 * i);
    const uint32_t after = lead + 4 * words + i;
    if (after < bytes) at[after] = static_cast<std::byte>(rest >> 8 * i);
  }
}

}  // namespace rf::kernels
