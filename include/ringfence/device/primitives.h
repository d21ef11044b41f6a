// How a rank orders its accesses to shared memory, on each kind of processor. Nothing in
// ringfence::detail is for users. The library is built on it too.
//
// - load_relaxed and store_relaxed: relaxed atomic accesses at system scope, of 1, 4 or 8 bytes;
// - store_two: two such stores of 8 bytes, at an address aligned to 16;
// - poll: a load_relaxed that is an acquire once acquire_polled has followed it;
// - fence_system, fence_device, fence_block: acquire and release; fence_total: and store-to-load;
// - write_flush_register: a store_relaxed that no later store overtakes;
// - count_up, and claim, which turns 0 into 1: atomic within the rank, and return the old value;
// - pause, for spins, and on a GPU now, in ticks of its wall clock.
#ifndef RINGFENCE_DEVICE_PRIMITIVES_H
#define RINGFENCE_DEVICE_PRIMITIVES_H

#include <cstddef>
#include <cstdint>

// Everything is inlined: a call would need a stack, and scratch memory has caused page faults.
#if defined(__CUDACC__) || defined(__HIP__)
#define RF_DEVICE_INLINE __device__ __attribute__((always_inline)) inline
#define RF_DEVICE_SIDE on_gpu
#else
#define RF_DEVICE_INLINE inline
#define RF_DEVICE_SIDE on_cpu
#endif

#if defined(__HIP__)
#include <ringfence/device/amd.h>
#elif defined(__CUDACC__)
#include <ringfence/device/nvidia.h>
#else
#include <ringfence/device/cpu.h>
#endif

#endif
