// AMD's part of primitives.h, which lists what these do.
#ifndef RINGFENCE_DEVICE_AMD_H
#define RINGFENCE_DEVICE_AMD_H

#include <hip/hip_runtime.h>

namespace ringfence::detail {
inline namespace RF_DEVICE_SIDE {

RF_DEVICE_INLINE void pause() { __builtin_amdgcn_s_sleep(1); }

RF_DEVICE_INLINE uint64_t now() {
#if defined(__GFX11__) || defined(__GFX12__)
  constexpr int kGetRealTime = 0x83;
  return __builtin_amdgcn_s_sendmsg_rtnl(kGetRealTime);
#else
  return __builtin_amdgcn_s_memrealtime();
#endif
}

template <class T>
RF_DEVICE_INLINE T load_relaxed(const T* at) {
  return __hip_atomic_load(at, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}
template <class T>
RF_DEVICE_INLINE void store_relaxed(T* at, T value) {
  __hip_atomic_store(at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

// An acquire invalidates caches that other waves are using, so it comes once, after the spin.
template <class T>
RF_DEVICE_INLINE T poll(const T* at) {
  return load_relaxed(at);
}
RF_DEVICE_INLINE void acquire_polled() { __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, ""); }

// A release starts a write-back of the L2 cache, and a flag must not be stored until that is over.
// clang 18 to 22 drops the fence's own wait where it counts no access as pending (LLVM PR 178316),
// but it cannot drop assembly.
RF_DEVICE_INLINE void await_write_back() {
#if defined(__GFX12__)
  asm volatile("s_wait_storecnt 0x0");
#elif defined(__gfx90a__) || defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || \
    defined(__gfx950__)
  asm volatile("s_waitcnt vmcnt(0)");
#endif
}

RF_DEVICE_INLINE void fence_total() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  await_write_back();
}
RF_DEVICE_INLINE void fence_system() {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "");
  await_write_back();
}
RF_DEVICE_INLINE void fence_device() {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
  await_write_back();
}
RF_DEVICE_INLINE void fence_block() {
  // A workgroup fence on gfx8 and gfx9 doesn't wait for this wave's memory accesses, and another
  // wave's system fence waits only for its own. Later targets wait in the fence itself.
#if !defined(__GFX10__) && !defined(__GFX11__) && !defined(__GFX12__) && !defined(__gfx1030__)
  __builtin_amdgcn_s_waitcnt(0);
#endif
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
}

// Stores to different addresses may complete in any order, and from gfx10 on they have a counter of
// their own. clang orders relaxed atomics by neither.
RF_DEVICE_INLINE void write_flush_register(uint32_t* at) {
  store_relaxed(at, 1U);
#if defined(__GFX12__)
  asm volatile("s_wait_storecnt 0x0" ::: "memory");
#elif defined(__GFX10__) || defined(__GFX11__) || defined(__gfx1030__)
  asm volatile("s_waitcnt_vscnt null, 0x0" ::: "memory");
#else
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
#endif
}

RF_DEVICE_INLINE void store_two(uint64_t* at, uint64_t first, uint64_t second) {
  store_relaxed(at, first);
  store_relaxed(at + 1, second);
}
RF_DEVICE_INLINE uint32_t count_up(uint32_t* counter) { return atomicAdd(counter, 1U); }
RF_DEVICE_INLINE uint32_t claim(uint32_t* word) { return atomicCAS(word, 0U, 1U); }

}  // namespace RF_DEVICE_SIDE
}  // namespace ringfence::detail

#endif
