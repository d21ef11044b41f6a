// Rings through a link graph. Every search is deterministic and bounded by a count of steps.
#pragma once

#include <cstdint>
#include <vector>

#include "topology/link_graph.hpp"

namespace rf {

inline constexpr int kMaxRings = 8;

/// Every vertex once, starting at vertex 0.
using Ring = std::vector<int>;

/// The order of a walk through the PCIe tree, which enters each socket and switch once.
std::vector<int> in_tree_order(const LinkGraph& graph);

/// The ring of least penalty: exactly so for up to 16 vertices, and beyond that with no more socket
/// crossings than there are sockets.
Ring best_ring(const LinkGraph& graph);

/// The rings that carry the most together, none with more penalty than `best`.
std::vector<Ring> pack_rings(const LinkGraph& graph, const Ring& best);

uint64_t ring_penalty(const LinkGraph& graph, const Ring& ring);

/// GB/s that each of these rings carries while all run at the same rate.
double gbps_per_ring(const LinkGraph& graph, const std::vector<Ring>& rings);

}  // namespace rf
