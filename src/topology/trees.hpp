// Two spanning trees through a link graph, for machines where a double binary tree won't fit.
#pragma once

#include <span>
#include <vector>

#include "topology/link_graph.hpp"

namespace rf {

/// Each seat's parent, or -1 at the root.
using Tree = std::vector<int>;

/// Trees over seats, with at most 3 children each and no more penalty than the way along `ring`, a
/// ring of seats. Where it can, the second makes leaves of the first one's inner seats.
std::vector<Tree> find_trees(const LinkGraph& graph, std::span<const int> vertex_of,
                             std::span<const int> ring);

}  // namespace rf
