// Lets one header serve kernels and the CPU. Its functions are marked RF_SIDE_INLINE and lie in
// namespace rf::RF_SIDE, which is rf::kernels under a GPU compiler and rf::cpu under the host's.
// They reach shared memory through the functions that device.hpp lists, and these three.
#pragma once

#if defined(__CUDACC__) || defined(__HIP__)

#include "platform/device.hpp"

#define RF_SIDE kernels
#define RF_SIDE_INLINE RF_DEVICE

namespace rf::kernels {

using namespace device;  // NOLINT(google-build-using-namespace): it is the kernels' vocabulary

RF_DEVICE void store_two(uint64_t* at, uint64_t first, uint64_t second) {
  store_packet(reinterpret_cast<std::byte*>(at), Pack::of(first, second));
}
RF_DEVICE void load_two(const uint64_t* at, uint64_t& first, uint64_t& second) {
  const Pack pack = load_packet(reinterpret_cast<const std::byte*>(at));
  first = pack.half(0);
  second = pack.half(1);
}
RF_DEVICE uint32_t count_up(uint32_t* counter) { return atomicAdd(counter, 1U); }

}  // namespace rf::kernels

#else

#include <cstdint>

#define RF_SIDE cpu
#define RF_SIDE_INLINE inline

// Here every store releases and every load acquires, so the fences are empty. That costs nothing on
// x86, and ThreadSanitizer understands it.
namespace rf::cpu {

template <class T>
T poll(const T* at) {
  return __atomic_load_n(at, __ATOMIC_ACQUIRE);
}
template <class T>
T load_relaxed(const T* at) {
  return poll(at);
}
template <class T>
void store_relaxed(T* at, T value) {
  __atomic_store_n(at, value, __ATOMIC_RELEASE);
}
inline void write_flush_register(uint32_t* at) { store_relaxed(at, 1U); }
inline void acquire_polled() {}
inline void fence_system() {}

inline void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

inline void store_two(uint64_t* at, uint64_t first, uint64_t second) {
  store_relaxed(at, first);
  store_relaxed(at + 1, second);
}
inline void load_two(const uint64_t* at, uint64_t& first, uint64_t& second) {
  second = poll(at + 1);
  first = poll(at);
}
/// One thread at a time runs a CPU rank's calls.
inline uint32_t count_up(uint32_t* counter) { return (*counter)++; }

}  // namespace rf::cpu

#endif
