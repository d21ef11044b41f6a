// The loops for AVX2 with F16C. Only reduce_avx2 may be visible outside this file.
#include <immintrin.h>

#include "executor/cpu/loops_body.hpp"

namespace rf::cpu {
namespace {

struct Avx2 {
  static constexpr size_t kBytes = 32;
  static constexpr bool kConvertsHalves = true;
  using Floats = Vector<float, 8>;
  using Words = Vector<uint32_t, 8>;
  using Shorts = Vector<uint16_t, 8>;
  using Bytes = Vector<uint8_t, 8>;

  RF_LOOP_INLINE static Words expand(Shorts v) {
    return lanes_as<Words>(_mm256_cvtepu16_epi32(lanes_as<__m128i>(v)));
  }
  RF_LOOP_INLINE static Words expand(Bytes v) {
    return lanes_as<Words>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(lanes_as<int64_t>(v))));
  }
  RF_LOOP_INLINE static Shorts to_16_bits(Words v) {
    const auto whole = lanes_as<__m256i>(v);
    return lanes_as<Shorts>(
        _mm_packus_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1)));
  }
  RF_LOOP_INLINE static Bytes to_8_bits(Words v) {
    const auto shorts = lanes_as<__m128i>(to_16_bits(v));
    return lanes_as<Bytes>(_mm_cvtsi128_si64(_mm_packus_epi16(shorts, shorts)));
  }
  RF_LOOP_INLINE static Floats from_halves(Shorts v) {
    return _mm256_cvtph_ps(lanes_as<__m128i>(v));
  }
  RF_LOOP_INLINE static Shorts to_halves(Floats v) {
    return lanes_as<Shorts>(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
  }

  template <class F>
  static size_t run(const Job& job, size_t at) {
    constexpr bool kFloat8 = sizeof(typename F::Stored) == sizeof(Bytes);  // bound by conversions
    return Loop < F, kFloat8 ? 1 : 4, false > ::run(job, at);
  }
};

}  // namespace

size_t reduce_avx2(const Job& job) { return run_in_format<Avx2>(job, 0); }

}  // namespace rf::cpu
