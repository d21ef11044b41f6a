// The CPU's part of primitives.h. Every store releases and every load acquires, so the fences are
// empty. That costs nothing on x86, and ThreadSanitizer understands it.
#ifndef RINGFENCE_DEVICE_CPU_H
#define RINGFENCE_DEVICE_CPU_H

namespace ringfence::detail {
inline namespace RF_DEVICE_SIDE {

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
inline void store_two(uint64_t* at, uint64_t first, uint64_t second) {
  store_relaxed(at, first);
  store_relaxed(at + 1, second);
}
inline void write_flush_register(uint32_t* at) { store_relaxed(at, 1U); }
inline void acquire_polled() {}
inline void fence_system() {}

inline void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

// One thread at a time runs a CPU rank's calls.
inline void fence_total() {}
inline uint32_t count_up(uint32_t* counter) { return (*counter)++; }
inline uint32_t claim(uint32_t* word) {
  const uint32_t was = *word;
  if (was == 0) *word = 1;
  return was;
}

}  // namespace RF_DEVICE_SIDE
}  // namespace ringfence::detail

#endif
