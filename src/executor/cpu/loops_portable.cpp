// The loops on 16-byte vectors, which any CPU's compiler can lower. They also finish what the wider
// ones leave, down to single elements, so that nothing past a range is touched.
#include "executor/cpu/loops_body.hpp"

namespace rf::cpu {
namespace {

struct Portable {
  static constexpr size_t kBytes = 16;
  static constexpr bool kConvertsHalves = false;
  using Words = Vector<uint32_t, 4>;
  using Shorts = Vector<uint16_t, 4>;
  using Bytes = Vector<uint8_t, 4>;

  RF_LOOP_INLINE static Words expand(Shorts v) { return __builtin_convertvector(v, Words); }
  RF_LOOP_INLINE static Words expand(Bytes v) { return expand(__builtin_convertvector(v, Shorts)); }
  RF_LOOP_INLINE static Shorts to_16_bits(Words v) { return __builtin_convertvector(v, Shorts); }
  RF_LOOP_INLINE static Bytes to_8_bits(Words v) {
    return __builtin_convertvector(to_16_bits(v), Bytes);
  }

  template <class F>
  static size_t run(const Job& job, size_t at) {
    // Narrow floats are bound by their conversions, which unrolling doesn't help.
    if constexpr (sizeof(typename F::Stored) == kBytes) at = Loop<F, 4, false>::run(job, at);
    at = Loop<F, 1, false>::run(job, at);
    return Loop<F, 1, true>::run(job, at);
  }
};

}  // namespace

void reduce_portable(const Job& job, size_t begin) { run_in_format<Portable>(job, begin); }

}  // namespace rf::cpu
