// AMD's half of device.hpp, which lists what these do.
#pragma once

namespace rf::device {

// A newer clang denies having the builtin in its pass for the host, and has dropped the macro.
#if __clang_major__ >= 20 || __has_builtin(__builtin_amdgcn_wavefrontsize)
RF_DEVICE uint32_t wave_size() { return __builtin_amdgcn_wavefrontsize(); }
#else
RF_DEVICE uint32_t wave_size() { return __AMDGCN_WAVEFRONT_SIZE; }
#endif
RF_DEVICE uint64_t ballot(bool value) { return __ballot(static_cast<int>(value)); }
RF_DEVICE uint32_t from_lane(uint32_t value, uint32_t from) {
  return __builtin_amdgcn_ds_bpermute(static_cast<int>(from * 4), static_cast<int>(value));
}
RF_DEVICE void sync_wave() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

RF_DEVICE Pack load_packet(const std::byte* at) {
  const auto* halves = reinterpret_cast<const uint64_t*>(at);
  return Pack::of(load_relaxed(halves), load_relaxed(halves + 1));
}
RF_DEVICE void store_packet(std::byte* at, const Pack& pack) {
  auto* halves = reinterpret_cast<uint64_t*>(at);
  store_relaxed(halves, pack.half(0));
  store_relaxed(halves + 1, pack.half(1));
}

using Words = uint32_t __attribute__((ext_vector_type(4)));
// Saying that the address is global spares the check for LDS that a flat access makes.
using GlobalWords = __attribute__((address_space(1))) Words*;

RF_DEVICE Pack load(const std::byte* at) {
  const Words words = *reinterpret_cast<GlobalWords>(reinterpret_cast<uintptr_t>(at));
  return {{words.x, words.y, words.z, words.w}};
}
RF_DEVICE void store(std::byte* at, const Pack& pack) {
  *reinterpret_cast<GlobalWords>(reinterpret_cast<uintptr_t>(at)) =
      Words{pack.word[0], pack.word[1], pack.word[2], pack.word[3]};
}

RF_DEVICE void prefetch(const std::byte* /*at*/) {}
RF_DEVICE Hint hint(Keep /*keep*/) { return {}; }
RF_DEVICE Pack load_if(bool wanted, const std::byte* at, Hint /*hint*/) {
  return wanted ? load(at) : Pack{};
}
RF_DEVICE void store(std::byte* at, const Pack& pack, Hint /*hint*/) { store(at, pack); }

RF_DEVICE void await_previous_kernel() {}
RF_DEVICE void admit_next_kernel() {}

RF_DEVICE void widen_halves(uint32_t pair, float& low, float& high) {
  low = bits_as<_Float16>(static_cast<uint16_t>(pair));
  high = bits_as<_Float16>(static_cast<uint16_t>(pair >> 16));
}
RF_DEVICE uint32_t narrow_half(float value) {
  return __builtin_isnan(value) ? Float16::kNan : bits_as<uint16_t>(static_cast<_Float16>(value));
}
RF_DEVICE uint32_t narrow_halves(float low, float high) {
  return narrow_half(low) | narrow_half(high) << 16;
}
RF_DEVICE uint32_t narrow_bfloats(float low, float high) {
  return Bfloat16::narrow(low) | Bfloat16::narrow(high) << 16;
}

}  // namespace rf::device
