// The CPU's inner loops. They touch no byte outside the given ranges, which may have any alignment.
#pragma once

#include <cstddef>
#include <span>

#include "executor/reduction.hpp"

namespace rf::cpu {

struct Source {
  const std::byte* data;
  Form form;
  bool own;  ///< this rank's send buffer, which PreMulSum scales
};

struct Target {
  std::byte* data;
  Form form;  ///< only Wide makes a difference
};

enum class Simd : uint8_t { Portable, Avx2, Avx512 };
/// The best that this CPU has.
Simd best_simd();
const char* name(Simd simd);

/// Combines the sources and writes the result to every target. `bytes` counts elements as the type
/// stores them; a Wide range is wide_ratio times as long. A target may be exactly a source.
void reduce(const Reduction& reduction, std::span<const Source> sources,
            std::span<const Target> targets, size_t bytes, bool finish, Simd simd = best_simd());

/// Copies to every target that isn't the source itself.
void spread(const std::byte* source, std::span<const Target> targets, size_t bytes);

}  // namespace rf::cpu
