// The loops for AVX-512 (F, BW, DQ and VL). Only reduce_avx512 may be visible outside this file.
#include <immintrin.h>

#include "executor/cpu/loops_body.hpp"

namespace rf::cpu {
namespace {

struct Avx512 {
  static constexpr size_t kBytes = 64;
  static constexpr bool kConvertsHalves = true;
  using Floats = Vector<float, 16>;
  using Words = Vector<uint32_t, 16>;
  using Shorts = Vector<uint16_t, 16>;
  using Bytes = Vector<uint8_t, 16>;

  /// GCC 12 warns falsely inside the unmasked intrinsics. A full mask gives the same instructions.
  static constexpr __mmask16 kAll = 0xffff;

  RF_LOOP_INLINE static Words expand(Shorts v) {
    return lanes_as<Words>(_mm512_maskz_cvtepu16_epi32(kAll, lanes_as<__m256i>(v)));
  }
  RF_LOOP_INLINE static Words expand(Bytes v) {
    return lanes_as<Words>(_mm512_maskz_cvtepu8_epi32(kAll, lanes_as<__m128i>(v)));
  }
  RF_LOOP_INLINE static Shorts to_16_bits(Words v) {
    return lanes_as<Shorts>(_mm512_maskz_cvtepi32_epi16(kAll, lanes_as<__m512i>(v)));
  }
  RF_LOOP_INLINE static Bytes to_8_bits(Words v) {
    return lanes_as<Bytes>(_mm512_maskz_cvtepi32_epi8(kAll, lanes_as<__m512i>(v)));
  }
  RF_LOOP_INLINE static Floats from_halves(Shorts v) {
    return _mm512_maskz_cvtph_ps(kAll, lanes_as<__m256i>(v));
  }
  RF_LOOP_INLINE static Shorts to_halves(Floats v) {
    return lanes_as<Shorts>(_mm512_maskz_cvtps_ph(kAll, v, _MM_FROUND_TO_NEAREST_INT));
  }

  template <class F>
  static size_t run(const Job& job, size_t at) {
    constexpr bool kFloat8 = sizeof(typename F::Stored) == sizeof(Bytes);  // bound by conversions
    return Loop < F, kFloat8 ? 1 : 2, false > ::run(job, at);
  }
};

}  // namespace

size_t reduce_avx512(const Job& job) { return run_in_format<Avx512>(job, 0); }

}  // namespace rf::cpu
