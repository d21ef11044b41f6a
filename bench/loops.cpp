// The CPU's reduction loops at each SIMD level, beside memcpy. Rates count bytes read and written,
// so a loop that is limited by memory alone shows memcpy's rate.
#include "executor/cpu/loops.hpp"

#include <cstring>
#include <random>
#include <vector>

#include "base/text.hpp"
#include "suites.hpp"

namespace rf::micro {
namespace {

constexpr int64_t kInCache = 8 << 10;
constexpr int64_t kPastCache = 32 << 20;

/// Every byte is from 0x38 to 0x3f, which is an ordinary number in every type: subnormals and NaNs
/// would time the CPU's slow paths.
std::vector<std::byte> ordinary_numbers(size_t bytes) {
  std::vector<std::byte> data(bytes);
  std::mt19937_64 random;
  for (size_t at = 0; at + sizeof(uint64_t) <= bytes; at += sizeof(uint64_t)) {
    const uint64_t word = (random() & 0x0707070707070707) | 0x3838383838383838;
    std::memcpy(&data[at], &word, sizeof word);
  }
  return data;
}

void time_memcpy(benchmark::State& state) {
  const auto bytes = static_cast<size_t>(state.range(0));
  std::vector<std::byte> data = ordinary_numbers(2 * bytes);
  benchmark::DoNotOptimize(data.data());
  while (state.KeepRunning()) {
    std::memcpy(&data[bytes], data.data(), bytes);
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * 2 * state.range(0));
}

void time_reduce(benchmark::State& state, const Reduction& reduction, cpu::Simd simd) {
  const auto bytes = static_cast<size_t>(state.range(0));
  std::vector<std::byte> data = ordinary_numbers((reduction.ranks + 1) * bytes);
  std::vector<cpu::Source> sources;
  for (size_t i = 0; i < reduction.ranks; ++i)
    sources.push_back({&data[i * bytes], Form::Raw, false});
  const cpu::Target target{&data[reduction.ranks * bytes], Form::Raw};
  while (state.KeepRunning()) cpu::reduce(reduction, sources, {&target, 1}, bytes, true, simd);
  state.SetBytesProcessed(state.iterations() * (reduction.ranks + 1) * state.range(0));
}

}  // namespace

void add_loops() {
  add("loops/memcpy", time_memcpy)->Arg(kInCache)->Arg(kPastCache);
  for (const Reduction reduction :
       {Reduction{rfFloat32, Op::Sum, 2}, Reduction{rfFloat32, Op::Sum, 8},
        Reduction{rfFloat32, Op::Max, 2}, Reduction{rfBfloat16, Op::Sum, 2},
        Reduction{rfFloat16, Op::Avg, 2}, Reduction{rfFloat8e4m3, Op::Sum, 2},
        Reduction{rfInt32, Op::Sum, 2}}) {
    for (const cpu::Simd simd : {cpu::Simd::Portable, cpu::Simd::Avx2, cpu::Simd::Avx512}) {
      if (simd > cpu::best_simd()) break;
      add(text("loops/{}_{}_of_{}/{}", name(reduction.type), name(reduction.op), reduction.ranks,
               cpu::name(simd)),
          [=](benchmark::State& state) { time_reduce(state, reduction, simd); })
          ->Arg(kInCache)
          ->Arg(kPastCache);
    }
  }
}

}  // namespace rf::micro
