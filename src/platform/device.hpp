// What kernels need from the hardware: waves and 16-byte accesses, beside the clocks and the
// ordering of <ringfence/device/primitives.h>.
#pragma once

#include <ringfence/device/primitives.h>

#include <cstddef>
#include <cstdint>

#include "base/float_formats.hpp"
#include "platform/runtime.hpp"

#define RF_INLINE __attribute__((always_inline))
#define RF_DEVICE RF_DEVICE_INLINE

#if defined(RF_GPU_CUDA)
#define RF_KERNEL_ARGUMENT const __grid_constant__
#else
#define RF_KERNEL_ARGUMENT const
#endif

namespace rf::device {

using ringfence::detail::acquire_polled;
using ringfence::detail::count_up;
using ringfence::detail::fence_block;
using ringfence::detail::fence_device;
using ringfence::detail::fence_system;
using ringfence::detail::fence_total;
using ringfence::detail::load_relaxed;
using ringfence::detail::now;
using ringfence::detail::pause;
using ringfence::detail::poll;
using ringfence::detail::store_relaxed;
using ringfence::detail::store_two;
using ringfence::detail::write_flush_register;

/// Sixteen bytes, the unit in which data moves.
struct alignas(16) Pack {
  uint32_t word[4];

  [[nodiscard]] RF_DEVICE uint64_t half(int i) const {
    return word[2 * i] | uint64_t{word[2 * i + 1]} << 32;
  }
  RF_DEVICE static Pack of(uint64_t low, uint64_t high) {
    return {{static_cast<uint32_t>(low), static_cast<uint32_t>(low >> 32),
             static_cast<uint32_t>(high), static_cast<uint32_t>(high >> 32)}};
  }
};

/// How long the L2 cache should hold what an access touches.
enum class Keep : uint8_t { Normal, Briefly };
/// A Keep in the hardware's terms.
struct Hint {
  uint64_t policy;
};

}  // namespace rf::device

// Each of these defines the same functions:
//
// - wave_size, ballot, from_lane and sync_wave;
// - load and store: a Pack, unordered; load_packet and store_packet: as two relaxed 8-byte atomics;
// - load_if: a load, or else zeros; hint, which it and store take; prefetch, into the L2 cache;
// - await_previous_kernel and admit_next_kernel: see gpu::can_overlap;
// - widen_halves, narrow_halves, narrow_bfloats: two elements in a word, as in float_formats.hpp;
// - where it defines RF_DEVICE_CONVERTS_FP8, widen_fp8 and narrow_fp8: two in half a word.
#if defined(RF_GPU_CUDA)
#include "platform/device_nvidia.hpp"
#else
#include "platform/device_amd.hpp"
#endif

namespace rf::device {

/// Only MI300 computes in these formats, so other kernels are spared their code and registers.
#if defined(__gfx942__)
inline constexpr bool kReducesFnuz = true;
#else
inline constexpr bool kReducesFnuz = false;
#endif

/// The value, as one that the compiler cannot have known before. What follows from it is then not
/// worked out ahead of a loop, where it would hold registers throughout.
RF_DEVICE uint32_t fresh(uint32_t value) {
#if defined(RF_GPU_HIP)
  asm volatile("" : "+v"(value));
#else
  asm volatile("mov.u32 %0, %0;" : "+r"(value));
#endif
  return value;
}

/// Has all of it in registers by here.
RF_DEVICE void need(Pack& pack) {
#if defined(RF_GPU_HIP)
  asm("" : "+v"(pack.word[0]), "+v"(pack.word[1]), "+v"(pack.word[2]), "+v"(pack.word[3]));
#else
  asm("" : "+r"(pack.word[0]), "+r"(pack.word[1]), "+r"(pack.word[2]), "+r"(pack.word[3]));
#endif
}

RF_DEVICE uint32_t lane() {
  uint32_t thread = threadIdx.x;
#if defined(RF_GPU_HIP)
  // Nothing makes a wave's lanes wait for each other in from_lane or ballot. If clang sees the same
  // test of the lane at a loop's end and at its start, it sends the other lanes round on their own.
  thread = fresh(thread);
#endif
  return thread % wave_size();
}

#if !defined(RF_DEVICE_CONVERTS_FP8)
template <class Format>
RF_DEVICE void widen_fp8(uint32_t pair, float& low, float& high) {
  low = Format::widen(pair & 0xff);
  high = Format::widen(pair >> 8 & 0xff);
}
template <class Format>
RF_DEVICE uint32_t narrow_fp8(float low, float high) {
  return Format::narrow(low) | Format::narrow(high) << 8;
}
#endif

RF_DEVICE uint32_t wave() { return threadIdx.x / wave_size(); }
RF_DEVICE bool any(bool value) { return ballot(value) != 0; }
RF_DEVICE uint32_t first_lane(uint64_t mask) {
  return __ffsll(static_cast<unsigned long long>(mask)) - 1;
}

}  // namespace rf::device
