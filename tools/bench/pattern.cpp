#include "pattern.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace rf::bench {
namespace {

/// Bits of exponent and of mantissa.
std::pair<uint32_t, uint32_t> layout(rfDataType_t type) {
  switch (type) {
    case rfFloat8e4m3:
      return {4, 3};
    case rfFloat8e5m2:
      return {5, 2};
    case rfFloat16:
      return {5, 10};
    case rfBfloat16:
      return {8, 7};
    case rfFloat32:
      return {8, 23};
    default:
      return {11, 52};
  }
}

}  // namespace

Pattern make_pattern(rfDataType_t type, bool reduces, Op op, int ranks, uint64_t seed) {
  Pattern p;
  p.seed = seed;
  p.seed = pattern::draw(p, 0, 0);  // so that neighbouring seeds give unrelated data
  p.ranks = p.contributors = static_cast<uint32_t>(ranks);
  p.element_bytes = size_of(type);
  p.op = reduces ? op : Op::Sum;
  p.is_real = reduces && is_float(type);
  p.is_signed = type == rfInt8 || type == rfInt32 || type == rfInt64;
  if (!p.is_real) return p;

  const auto [exponent_bits, mantissa_bits] = layout(type);
  p.exponent_bits = exponent_bits;
  p.mantissa_bits = mantissa_bits;
  // The type holds every whole number up to this.
  const uint64_t exact = uint64_t{2} << mantissa_bits;
  p.magnitude_mask = exact - 1;
  if (op != Op::Sum && op != Op::Avg && op != Op::PreMulSum) return p;

  // Past 256 ranks, a term over the ranks nears the smallest subnormal of fp8.
  const bool rounds = op == Op::Avg && (!std::has_single_bit(p.ranks) || p.ranks > 256);
  // Where each term may round, fewer terms keep the bound well below the result.
  p.contributors = static_cast<uint32_t>(std::min<uint64_t>(p.ranks, rounds ? exact / 8 : exact));
  p.magnitude_mask = exact / std::bit_ceil(p.contributors) - 1;
  if (rounds) {
    // One rounding for each sum, and one each for 1/ranks, its product and the reference.
    p.relative_slack = (p.contributors + 3) / pattern::whole(exact);
    if (p.element_bytes < 4) p.absolute_slack = p.contributors * pattern::decode(p, 1);
  }
  return p;
}

// By value: stores to the elements cannot alias a local copy, so it stays in registers.
uint64_t run_on_host(PatternJob job) {
  uint64_t wrong = 0;
  for (uint32_t part = 0; part < job.parts; ++part) wrong += pattern::visit_part(job, part, 0, 1);
  return wrong;
}

}  // namespace rf::bench
