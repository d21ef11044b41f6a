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
RF_DEVICE void pause() { __builtin_amdgcn_s_sleep(1); }

RF_DEVICE uint64_t now() {
#if defined(__GFX11__) || defined(__GFX12__)
  constexpr int kGetRealTime = 0x83;
  return __builtin_amdgcn_s_sendmsg_rtnl(kGetRealTime);
#else
  return __builtin_amdgcn_s_memrealtime();
#endif
}

template <class T>
RF_DEVICE T load_relaxed(const T* at) {
  return __hip_atomic_load(at, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}
template <class T>
RF_DEVICE void store_relaxed(T* at, T value) {
  __hip_atomic_store(at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

// An acquire invalidates caches that other waves are using, so it comes once, after the spin.
template <class T>
RF_DEVICE T poll(const T* at) {
  return load_relaxed(at);
}
RF_DEVICE void acquire_polled() { __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, ""); }

// A release starts a write-back of the L2 cache, and a flag must not be stored until that is over.
// clang 18 to 22 drops the fence's own wait where it counts no access as pending (LLVM PR 178316),
// but it cannot drop assembly.
RF_DEVICE void await_write_back() {
#if defined(__GFX12__)
  asm volatile("s_wait_storecnt 0x0");
#elif defined(__gfx90a__) || defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || \
    defined(__gfx950__)
  asm volatile("s_waitcnt vmcnt(0)");
#endif
}

RF_DEVICE void fence_total() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  await_write_back();
}
RF_DEVICE void fence_system() {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "");
  await_write_back();
}
RF_DEVICE void fence_device() {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
  await_write_back();
}
RF_DEVICE void fence_block() {
  // A workgroup fence on gfx8 and gfx9 doesn't wait for this wave's memory accesses, and another
  // wave's system fence waits only for its own. Later targets wait in the fence itself.
#if !defined(__GFX10__) && !defined(__GFX11__) && !defined(__GFX12__) && !defined(__gfx1030__)
  __builtin_amdgcn_s_waitcnt(0);
#endif
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
}

// Stores to different addresses may complete in any order, and from gfx10 on they have a counter of
// their own. clang orders relaxed atomics by neither.
RF_DEVICE void write_flush_register(uint32_t* at) {
  store_relaxed(at, 1U);
#if defined(__GFX12__)
  asm volatile("s_wait_storecnt 0x0" ::: "memory");
#elif defined(__GFX10__) || defined(__GFX11__) || defined(__gfx1030__)
  asm volatile("s_waitcnt_vscnt null, 0x0" ::: "memory");
#else
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
#endif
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
