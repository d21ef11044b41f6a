// The elements that the ranks bring to a call, and the result that they should get.
#pragma once

#include <cstddef>
#include <cstdint>

#include "support/call.hpp"

namespace rf::test {

inline constexpr uint32_t kMarker = 0xFFF7A5C3;

class Pattern {
 public:
  /// Elements repeat with this period, so the reference costs the same for any size. It is prime,
  /// so no chunk, tile or vector can take the place of another unseen.
  static constexpr size_t kPeriod = 251;

  /// Another `round` gives other elements, and the same scalars.
  Pattern(const Call& call, int ranks, bool in_rank_order, uint64_t round);

  /// What that rank multiplies by in a PreMulSum.
  [[nodiscard]] uint64_t scalar(int rank) const;
  void paint(std::byte* buffer, const Segment& segment) const;

  /// Whether a right result may differ in its bits from the painted one.
  [[nodiscard]] bool has_leeway() const { return style_ == Style::Rounded; }
  /// The furthest that a right result then lies from it.
  [[nodiscard]] double leeway() const;

 private:
  enum class Style : uint8_t { Bits, Marker, Exact, Rounded, Wild };

  [[nodiscard]] uint64_t input(int rank, size_t index) const;
  [[nodiscard]] uint64_t result(size_t index) const;
  [[nodiscard]] uint64_t marker(int rank, size_t index, uint64_t draw) const;
  [[nodiscard]] double exact(int rank, size_t index, uint64_t draw) const;

  const Format* format_;
  Operator op_;
  int ranks_;
  Style style_ = Style::Bits;
  uint64_t call_seed_;
  uint64_t seed_;
};

}  // namespace rf::test
