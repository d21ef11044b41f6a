// NVIDIA's part of primitives.h, which lists what these do.
#ifndef RINGFENCE_DEVICE_NVIDIA_H
#define RINGFENCE_DEVICE_NVIDIA_H

namespace ringfence::detail {
inline namespace RF_DEVICE_SIDE {

RF_DEVICE_INLINE void pause() { __nanosleep(20); }

RF_DEVICE_INLINE uint64_t now() {
  uint64_t ticks;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ticks));
  return ticks;
}

// PTX treats a volatile access as a relaxed one at system scope.
template <class T>
RF_DEVICE_INLINE T load_relaxed(const T* at) {
  return *static_cast<const volatile T*>(at);
}
template <class T>
RF_DEVICE_INLINE void store_relaxed(T* at, T value) {
  *static_cast<volatile T*>(at) = value;
}

// An acquiring load only drops the L1 cache; a fence would also wait for stores.
RF_DEVICE_INLINE uint32_t poll(const uint32_t* at) {
  uint32_t value;
  asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}
RF_DEVICE_INLINE uint64_t poll(const uint64_t* at) {
  uint64_t value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}
RF_DEVICE_INLINE void acquire_polled() {}

RF_DEVICE_INLINE void fence_total() { asm volatile("fence.sc.sys;" ::: "memory"); }
RF_DEVICE_INLINE void fence_system() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
RF_DEVICE_INLINE void fence_device() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
RF_DEVICE_INLINE void fence_block() { asm volatile("fence.acq_rel.cta;" ::: "memory"); }

// No NVIDIA GPU has one.
RF_DEVICE_INLINE void write_flush_register(uint32_t* at) { store_relaxed(at, 1U); }

RF_DEVICE_INLINE void store_two(uint64_t* at, uint64_t first, uint64_t second) {
  asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(first), "l"(second));
}
RF_DEVICE_INLINE uint32_t count_up(uint32_t* counter) { return atomicAdd(counter, 1U); }
RF_DEVICE_INLINE uint32_t claim(uint32_t* word) { return atomicCAS(word, 0U, 1U); }

}  // namespace RF_DEVICE_SIDE
}  // namespace ringfence::detail

#endif
