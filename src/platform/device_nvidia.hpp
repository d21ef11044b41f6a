// NVIDIA's half of device.hpp, which lists what these do. Needs sm_70.
#pragma once

namespace rf::device {

RF_DEVICE uint32_t wave_size() { return 32; }
RF_DEVICE uint64_t ballot(bool value) { return __ballot_sync(~0U, value); }
RF_DEVICE uint32_t from_lane(uint32_t value, uint32_t from) {
  return __shfl_sync(~0U, value, from);
}
RF_DEVICE void sync_wave() { __syncwarp(); }

RF_DEVICE Pack load(const std::byte* at) {
  Pack pack;
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(pack.word[0]), "=r"(pack.word[1]), "=r"(pack.word[2]), "=r"(pack.word[3])
               : "l"(at));
  return pack;
}
RF_DEVICE void store(std::byte* at, const Pack& pack) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(pack.word[0]),
               "r"(pack.word[1]), "r"(pack.word[2]), "r"(pack.word[3]));
}

RF_DEVICE void prefetch(const std::byte* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

RF_DEVICE Pack load_packet(const std::byte* at) {
  uint64_t low;
  uint64_t high;
  asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(at));
  return Pack::of(low, high);
}
RF_DEVICE void store_packet(std::byte* at, const Pack& pack) {
  asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(pack.half(0)),
               "l"(pack.half(1)));
}

RF_DEVICE void widen_halves(uint32_t pair, float& low, float& high) {
  asm("{.reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
      : "=f"(low), "=f"(high)
      : "r"(pair));
}
RF_DEVICE uint32_t narrow_halves(float low, float high) {
  uint32_t pair;
  asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
      : "=r"(pair)
      : "f"(low), "f"(high));
  return pair;
}

#if __CUDA_ARCH__ >= 800

RF_DEVICE uint32_t narrow_bfloats(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

RF_DEVICE Hint hint(Keep keep) {
  uint64_t normal;
  uint64_t first;
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(normal));
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
  uint64_t policy = keep == Keep::Normal ? normal : first;
  asm volatile("" : "+l"(policy));  // or the choice is made again at each access
  return {policy};
}

RF_DEVICE Pack load_if(bool wanted, const std::byte* at, Hint hint) {
  Pack pack{};
  asm volatile(
      "{.reg .pred p; setp.ne.u32 p, %6, 0;"
      "@p ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;}"
      : "+r"(pack.word[0]), "+r"(pack.word[1]), "+r"(pack.word[2]), "+r"(pack.word[3])
      : "l"(at), "l"(hint.policy), "r"(static_cast<uint32_t>(wanted)));
  return pack;
}
RF_DEVICE void store(std::byte* at, const Pack& pack, Hint hint) {
  asm volatile("st.global.L2::cache_hint.v4.u32 [%0], {%1, %2, %3, %4}, %5;" ::"l"(at),
               "r"(pack.word[0]), "r"(pack.word[1]), "r"(pack.word[2]), "r"(pack.word[3]),
               "l"(hint.policy));
}

#else

RF_DEVICE uint32_t narrow_bfloats(float low, float high) {
  return Bfloat16::narrow(low) | Bfloat16::narrow(high) << 16;
}
RF_DEVICE Hint hint(Keep /*keep*/) { return {}; }
RF_DEVICE Pack load_if(bool wanted, const std::byte* at, Hint /*hint*/) {
  return wanted ? load(at) : Pack{};
}
RF_DEVICE void store(std::byte* at, const Pack& pack, Hint /*hint*/) { store(at, pack); }

#endif

#if __CUDA_ARCH__ >= 890
#define RF_DEVICE_CONVERTS_FP8

template <class Format>
RF_DEVICE void widen_fp8(uint32_t pair, float& low, float& high) {
  uint32_t halves;
  if constexpr (Format::kInfinity == Format::kNan) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<uint16_t>(pair)));
  } else {
    asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(static_cast<uint16_t>(pair)));
  }
  widen_halves(halves, low, high);
}

// The instruction clamps an infinity too. x * 0 + x is x, but NaN for an infinity.
template <class Format>
RF_DEVICE uint32_t narrow_fp8(float low, float high) {
  uint16_t pair;
  if constexpr (Format::kInfinity == Format::kNan) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;"
        : "=h"(pair)
        : "f"(fmaf(high, 0, high)), "f"(fmaf(low, 0, low)));
    return pair;
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair + (isinf(low) ? 1 : 0) + (isinf(high) ? 0x100 : 0);
  }
}

#endif

RF_DEVICE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
RF_DEVICE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace rf::device
