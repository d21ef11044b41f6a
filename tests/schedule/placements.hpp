// Machines and shapes for the tests of schedules.
#pragma once

#include <string>
#include <vector>

#include "schedule/schedule.hpp"

namespace rf::test {

enum class Wiring : uint8_t {
  Full,    ///< fully linked, with one ring in rank order
  Rings,   ///< two shuffled rings and no trees
  Trees,   ///< two shuffled rings and two random trees
  Varied,  ///< the three above, from node to node
};

/// Nodes of these sizes. Ranks fill them one by one, or are dealt out at random if `scattered`.
Placement place(const std::vector<int>& sizes, Wiring wiring = Wiring::Full,
                bool scattered = false);

inline std::vector<int> nodes_of(int nodes, int size) { return std::vector<int>(nodes, size); }

/// Every shape that the placement has, with every root up to 9 ranks and three roots beyond.
std::vector<Shape> all_shapes(const Placement& placement);

std::string describe(const Placement& placement, const Shape& shape);

}  // namespace rf::test
