// The benchmark's data and its reference, for the CPU and the GPU alike. An input is a hash of its
// rank and index, so any rank can work out any result alone. It shares no arithmetic with the
// library.
//
// Floats are chosen so that every partial result is exact in the element type. The right answer is
// then the same in any order and with rounding at every hop, and is compared exactly. The one
// exception is an average over a number of ranks that isn't a power of two, which has a bound.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/types.hpp"

namespace rf::bench {

/// The scalar of every PreMulSum. Its products are exact.
inline constexpr double kPreMultiplier = 0.5;

struct Pattern {
  uint64_t seed = 0;
  uint32_t ranks = 1;
  uint32_t element_bytes = 1;
  Op op = Op::Sum;
  bool is_real = false;  ///< floats that are reduced; all else is random bits
  bool is_signed = false;
  uint32_t exponent_bits = 0;
  uint32_t mantissa_bits = 0;
  /// Ranks whose element isn't zero. They take turns where a narrow type cannot hold them all.
  uint32_t contributors = 1;
  uint64_t magnitude_mask = 0;
  double relative_slack = 0;
  double absolute_slack = 0;
};

Pattern make_pattern(rfDataType_t type, bool reduces, Op op, int ranks, uint64_t seed);

enum class Action : uint8_t { Fill, Poison, Check };

/// A pass over `parts` runs of `count` elements, which lie end to end.
struct PatternJob {
  static constexpr int32_t kReduced = -1;

  Pattern pattern;
  Action action = Action::Fill;
  std::byte* data = nullptr;
  uint64_t count = 0;
  uint32_t parts = 1;
  int32_t source = 0;        ///< part p holds the input of rank source + p, or the reduction
  uint64_t first_index = 0;  ///< where each part starts in its source
  unsigned long long* wrong = nullptr;  ///< on a GPU, Check adds to this; atomicAdd fixes the type
};

namespace pattern {

/// SplitMix64's finalizer.
RF_SHARED uint64_t draw(const Pattern& p, uint32_t rank, uint64_t index) {
  uint64_t x = p.seed + index * 0x9e3779b97f4a7c15 + rank * 0xd1b54a32d192ed03;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

/// Random bits on which all ranks agree.
RF_SHARED uint64_t common_draw(const Pattern& p, uint64_t index) { return draw(p, p.ranks, index); }

RF_SHARED uint64_t low_bits(uint32_t count) { return ~uint64_t{0} >> (64 - count); }

RF_SHARED double double_of(uint64_t bits) {
  double value = 0;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

RF_SHARED double power_of_two(int exponent) {
  return double_of(static_cast<uint64_t>(1023 + exponent) << 52);
}

RF_SHARED double whole(uint64_t value) { return static_cast<double>(static_cast<int64_t>(value)); }

RF_SHARED int bias(const Pattern& p) { return (1 << (p.exponent_bits - 1)) - 1; }

/// `value` is zero, or a normal number that the type holds exactly.
RF_SHARED uint64_t encode(const Pattern& p, double value) {
  if (value == 0) return 0;
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof bits);
  const uint64_t size = (bits & low_bits(63)) - (static_cast<uint64_t>(1023 - bias(p)) << 52);
  return bits >> 63 << (p.exponent_bits + p.mantissa_bits) | size >> (52 - p.mantissa_bits);
}

/// A narrow type's infinities and NaNs come out as numbers larger than any right answer.
RF_SHARED double decode(const Pattern& p, uint64_t bits) {
  if (p.element_bytes == 8) return double_of(bits);
  const auto exponent = static_cast<int>(bits >> p.mantissa_bits & low_bits(p.exponent_bits));
  const uint64_t leading = exponent == 0 ? 0 : uint64_t{1} << p.mantissa_bits;
  const int place = (exponent == 0 ? 1 : exponent) - bias(p) - static_cast<int>(p.mantissa_bits);
  const double size = whole(leading | (bits & low_bits(p.mantissa_bits))) * power_of_two(place);
  return bits >> (p.exponent_bits + p.mantissa_bits) != 0 ? -size : size;
}

RF_SHARED double real_input(const Pattern& p, uint32_t rank, uint64_t index, uint64_t common) {
  uint32_t turn = rank + static_cast<uint32_t>((common >> 32) * p.ranks >> 32);
  if (turn >= p.ranks) turn -= p.ranks;
  const uint64_t bits = draw(p, rank, index);
  double size = 1;
  if (p.op == Op::Prod) {
    // One rank gives the mantissa, three give a power of two, and all give a sign.
    if (turn == 0) {
      size += whole(bits & low_bits(p.mantissa_bits)) *
              power_of_two(-static_cast<int>(p.mantissa_bits));
    } else if (turn <= 3) {
      size = (bits & 1) != 0 ? 2 : 0.5;
    }
  } else {
    if (turn >= p.contributors) return 0;
    size += whole(bits & p.magnitude_mask);
    // Positive terms keep the bound on an average relative to the result.
    if (p.relative_slack > 0) return size;
    if (p.op != Op::Avg) size *= power_of_two(-static_cast<int>(common & 3));
  }
  return bits >> 63 != 0 ? -size : size;
}

RF_SHARED double real_result(const Pattern& p, uint64_t index) {
  const uint64_t common = common_draw(p, index);
  double result = real_input(p, 0, index, common);
  for (uint32_t rank = 1; rank < p.ranks; ++rank) {
    const double next = real_input(p, rank, index, common);
    if (p.op == Op::Sum || p.op == Op::Avg || p.op == Op::PreMulSum) {
      result += next;
    } else if (p.op == Op::Prod) {
      result *= next;
    } else if ((next > result) == (p.op == Op::Max)) {
      result = next;
    }
  }
  if (p.op == Op::PreMulSum) return result * kPreMultiplier;
  return p.op == Op::Avg ? result / p.ranks : result;
}

RF_SHARED uint64_t integer_input(const Pattern& p, uint32_t rank, uint64_t index) {
  // Even factors would soon make every product zero.
  return (draw(p, rank, index) | (p.op == Op::Prod ? 1 : 0)) & low_bits(8 * p.element_bytes);
}

RF_SHARED uint64_t integer_result(const Pattern& p, uint64_t index) {
  const uint64_t mask = low_bits(8 * p.element_bytes);
  const uint64_t sign = p.is_signed ? mask / 2 + 1 : 0;
  uint64_t result = integer_input(p, 0, index);
  for (uint32_t rank = 1; rank < p.ranks; ++rank) {
    const uint64_t next = integer_input(p, rank, index);
    if (p.op == Op::Sum || p.op == Op::Avg) {
      result += next;
    } else if (p.op == Op::Prod) {
      result *= next;
    } else if (((next ^ sign) > (result ^ sign)) == (p.op == Op::Max)) {
      result = next;
    }
  }
  result &= mask;
  if (p.op != Op::Avg) return result;
  return (result & sign) != 0 ? (0 - ((0 - result) & mask) / p.ranks) & mask : result / p.ranks;
}

RF_SHARED uint64_t input(const Pattern& p, uint32_t rank, uint64_t index) {
  return p.is_real ? encode(p, real_input(p, rank, index, common_draw(p, index)))
                   : integer_input(p, rank, index);
}

/// Does the job to one element. True if it is a check, and the element is wrong.
template <class Word>
RF_SHARED bool visit(const PatternJob& job, uint32_t part, uint64_t offset) {
  const Pattern& p = job.pattern;
  Word& element = reinterpret_cast<Word*>(job.data)[part * job.count + offset];
  const uint64_t index = job.first_index + offset;
  const bool reduced = job.source == PatternJob::kReduced;
  if (reduced && p.is_real) {
    if (job.action != Action::Check) {
      element = static_cast<Word>(~uint64_t{0});  // a NaN in every type
      return false;
    }
    const double expected = real_result(p, index);
    const double error = decode(p, element) - expected;
    const double slack = p.relative_slack * expected + p.absolute_slack;
    const bool right = error <= slack && -error <= slack;
    return !right;
  }
  const auto expected =
      static_cast<Word>(reduced ? integer_result(p, index)
                                : input(p, static_cast<uint32_t>(job.source) + part, index));
  if (job.action == Action::Check) return element != expected;
  element = job.action == Action::Fill ? expected : static_cast<Word>(~expected);
  return false;
}

template <class Word>
RF_SHARED uint64_t visit_each(const PatternJob& job, uint32_t part, uint64_t first, uint64_t step) {
  uint64_t wrong = 0;
  for (uint64_t offset = first; offset < job.count; offset += step) {
    wrong += visit<Word>(job, part, offset) ? 1 : 0;
  }
  return wrong;
}

/// Does the job to every `step`th element of one part, and counts the wrong ones.
RF_SHARED uint64_t visit_part(const PatternJob& job, uint32_t part, uint64_t first, uint64_t step) {
  switch (job.pattern.element_bytes) {
    case 1:
      return visit_each<uint8_t>(job, part, first, step);
    case 2:
      return visit_each<uint16_t>(job, part, first, step);
    case 4:
      return visit_each<uint32_t>(job, part, first, step);
    default:
      return visit_each<uint64_t>(job, part, first, step);
  }
}

}  // namespace pattern

/// Returns the number of wrong elements.
uint64_t run_on_host(PatternJob job);

inline constexpr unsigned kPatternThreads = 256;
/// Takes a PatternJob, with a row of blocks for each part. Null in a build without a GPU backend.
const void* pattern_kernel();

}  // namespace rf::bench
