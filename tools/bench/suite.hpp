// The calls that frameworks really make: views at any offset, odd counts, other operators, long
// groups and sends. Every size, offset and shape of a group is drawn from a seed.
#pragma once

#include <cstdint>
#include <vector>

#include "cases.hpp"

namespace rf::bench {

/// Below this, some kind would have no room.
inline constexpr size_t kLeastSuiteBytes = 64 << 10;

/// The same for equal arguments, on any machine. No case is larger than `largest`.
std::vector<Shape> draw_suite(uint64_t seed, int ranks, size_t largest);

}  // namespace rf::bench
