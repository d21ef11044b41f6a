#include "executor/cpu/loops.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/copy.hpp"
#include "executor/cpu/loops_job.hpp"

#ifdef RF_LOOPS_X86
#include <cpuid.h>
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace rf::cpu {
namespace {

/// While it lives, this thread rounds to nearest, keeps subnormals and doesn't trap. Frameworks and
/// libraries built with -ffast-math change those modes, and ranks would then disagree.
class DefaultFloatModes {
 public:
  DefaultFloatModes(const DefaultFloatModes&) = delete;
  DefaultFloatModes& operator=(const DefaultFloatModes&) = delete;

#ifdef RF_LOOPS_X86
  // Writing the register is slow, and seldom needed.
  DefaultFloatModes() {
    if (differs()) _mm_setcsr(kDefault);
  }
  ~DefaultFloatModes() {
    if (differs()) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned kDefault = 0x1f80;
  static constexpr unsigned kStatusFlags = 0x3f;
  [[nodiscard]] bool differs() const { return (saved_ & ~kStatusFlags) != kDefault; }
  unsigned saved_ = _mm_getcsr();
#else
  DefaultFloatModes() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatModes() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

Simd detect_simd() {
#ifdef RF_LOOPS_X86
  __builtin_cpu_init();  // a caller's static constructor may get here before the runtime's
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return Simd::Avx512;
  }
  unsigned unused = 0;
  unsigned features = 0;  // older Clangs don't know F16C by name
  __get_cpuid(1, &unused, &unused, &features, &unused);
  if (__builtin_cpu_supports("avx2") && (features & bit_F16C) != 0) return Simd::Avx2;
#endif
  return Simd::Portable;
}

template <class Range>
bool any_wide(std::span<const Range> ranges) {
  return std::ranges::any_of(ranges, [](const Range& range) { return range.form == Form::Wide; });
}

}  // namespace

Simd best_simd() {
  static const Simd best = detect_simd();
  return best;
}

const char* name(Simd simd) {
  if (simd == Simd::Avx512) return "AVX-512";
  return simd == Simd::Avx2 ? "AVX2" : "portable";
}

void reduce(const Reduction& reduction, std::span<const Source> sources,
            std::span<const Target> targets, size_t bytes, bool finish,
            [[maybe_unused]] Simd simd) {
  if (sources.empty()) return;
  const bool wide = wide_ratio(reduction.type) > 1 && (any_wide(sources) || any_wide(targets));
  const Job job{.reduction = reduction,
                .sources = sources.data(),
                .sources_end = sources.data() + sources.size(),
                .targets = targets.data(),
                .targets_end = targets.data() + targets.size(),
                .elements = bytes >> std::countr_zero(size_of(reduction.type)),
                .finish = finish,
                .plain_sum = reduction.op == Op::Sum && !wide};
  const DefaultFloatModes modes;
  size_t done = 0;
#ifdef RF_LOOPS_X86
  constexpr size_t kLeastWorthWide = 32;
  if (bytes >= kLeastWorthWide && simd != Simd::Portable) {
    done = simd == Simd::Avx512 ? reduce_avx512(job) : reduce_avx2(job);
  }
#endif
  if (done < job.elements) reduce_portable(job, done);
}

void spread(const std::byte* source, std::span<const Target> targets, size_t bytes) {
  // A piece stays in the first-level cache while it goes to every target.
  constexpr size_t kPieceBytes = size_t{16} << 10;
  const size_t piece = targets.size() > 1 ? kPieceBytes : bytes;
  for (size_t at = 0; at < bytes; at += piece) {
    for (const Target& target : targets) {
      if (target.data == source) continue;
      copy_bytes(target.data + at, source + at, std::min(piece, bytes - at));
    }
  }
}

}  // namespace rf::cpu
