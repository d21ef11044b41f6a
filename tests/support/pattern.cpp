#include "support/pattern.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "support/random.hpp"

namespace rf::test {
namespace {

/// Between 1/4 and 2 in size, with a full significand.
double rough(uint64_t draw) {
  constexpr std::array kScales{0.25, 0.5, 1.0, -0.25, -0.5, -1.0};
  return (1 + static_cast<double>(draw >> 12) * 0x1p-52) * kScales.at(draw % kScales.size());
}

}  // namespace

Pattern::Pattern(const Call& call, int ranks, bool in_rank_order, uint64_t round)
    : format_(&format_of(call.type)),
      op_(call.reduces() ? call.op : Operator::Max),
      ranks_(ranks),
      call_seed_(call.seed),
      seed_(mix(call.seed, round)) {
  if (!call.reduces() || !format_->is_float()) {
    if (call.data == Data::Marker) style_ = Style::Marker;
  } else if (call.data == Data::Rough && in_rank_order) {
    style_ = Style::Wild;
  } else if (call.data == Data::Rough && (op_ == Operator::Sum || op_ == Operator::Avg)) {
    style_ = Style::Rounded;
  } else {
    style_ = Style::Exact;
  }
}

uint64_t Pattern::scalar(int rank) const {
  constexpr std::array kExact{1.0, -2.0, 2.0, -1.0};
  if (style_ == Style::Exact) return format_->encode(kExact.at((call_seed_ + rank) % 4));
  const uint64_t draw = mix(call_seed_, rank);
  return format_->is_float() ? format_->encode(rough(draw)) : draw & format_->mask();
}

uint64_t Pattern::marker(int rank, size_t index, uint64_t draw) const {
  const uint64_t twice = uint64_t{kMarker} << 32 | kMarker;
  const uint64_t element =
      std::rotr(twice, static_cast<int>(index * format_->bits() % 32)) & format_->mask();
  // One term alone, so that partial sums and the sum are markers too.
  if (op_ == Operator::Sum) return mix(seed_, index) % ranks_ == size_t(rank) ? element : 0;
  return call_seed_ % 2 == 0 && draw % 8 == 0 ? element ^ 1 : element;
}

double Pattern::exact(int rank, size_t index, uint64_t draw) const {
  if (op_ == Operator::Max || op_ == Operator::Min) return rough(draw);
  const double sign = draw % 2 == 0 ? 1 : -1;
  const auto turn = static_cast<int>((rank + mix(seed_, index) % ranks_) % ranks_);
  if (op_ == Operator::Prod) {
    constexpr std::array kFactors{3.0, 0.5, 2.0, 4.0};
    return sign * (turn < std::ssize(kFactors) ? kFactors.at(turn) : 1);
  }
  // Whole numbers, whose sizes add up to no more than the format counts without a gap.
  const int budget =
      1 << std::min(format_->fraction_bits() + (op_ == Operator::PreMulSum ? 0 : 1), 20);
  if (ranks_ > budget) return turn < budget ? sign : 0;
  return sign * static_cast<double>(1 + draw / 2 % (budget / ranks_));
}

uint64_t Pattern::input(int rank, size_t index) const {
  const uint64_t draw = mix(seed_, index * kMostRanks + rank);
  switch (style_) {
    case Style::Bits:  // even factors would soon make every product zero
      return (op_ == Operator::Prod ? draw | 1 : draw) & format_->mask();
    case Style::Marker:
      return marker(rank, index, draw);
    case Style::Exact:
      return format_->encode(exact(rank, index, draw));
    case Style::Wild:
      if (index % 4 == 3) return draw & format_->mask();
      break;
    case Style::Rounded:
      break;
  }
  return format_->encode(rough(draw));
}

uint64_t Pattern::result(size_t index) const {
  std::array<uint64_t, kMostRanks> storage;
  const std::span terms = std::span(storage).first(ranks_);
  for (int rank = 0; rank < ranks_; ++rank) {
    terms[rank] = input(rank, index);
    if (op_ == Operator::PreMulSum) {
      terms[rank] = reduce(*format_, Operator::Prod, std::array{terms[rank], scalar(rank)});
    }
  }
  return reduce(*format_, op_, terms);
}

void Pattern::paint(std::byte* buffer, const Segment& segment) const {
  const size_t size = format_->bytes;
  std::byte* const start = buffer + segment.at * size;
  size_t done = 0;
  for (; done < std::min(segment.count, kPeriod); ++done) {
    const size_t index = (segment.first + done) % kPeriod;
    const uint64_t element =
        segment.source == Segment::kReduced ? result(index) : input(segment.source, index);
    std::memcpy(start + done * size, &element, size);
  }
  for (; done < segment.count; done *= 2) {
    std::memcpy(start + done * size, start, std::min(done, segment.count - done) * size);
  }
}

double Pattern::leeway() const {
  // There are at most `ranks` roundings, and one in the reference, each by half a last place of a
  // sum that is below 2 * ranks.
  const double half_place = std::ldexp(2.0 * ranks_, -format_->fraction_bits() - 1);
  return half_place * (ranks_ + 1) / (op_ == Operator::Avg ? ranks_ / 2.0 : 1);
}

}  // namespace rf::test
