// A node's rings and trees together with the graph that they run through, for the tools.
#pragma once

#include <span>
#include <vector>

#include "topology/link_graph.hpp"
#include "topology/machine.hpp"
#include "topology/node_links.hpp"

namespace rf {

struct NodePlan {
  LinkGraph graph;
  std::vector<int> vertex_of;  ///< for each seat; vertices are numbered in order of first use
  NodeLinks links;
};

/// For seats on these positions in machine.gpus(), or on LinkGraph::kCpus.
NodePlan plan_seats(const Machine& machine, std::span<const int> gpu_of);

/// For `ranks` ranks, with rank i on GPU i, wrapping around; 0 means one on each GPU. They are CPU
/// ranks if the machine has no GPU.
NodePlan plan_machine(const Machine& machine, int ranks = 0);

/// plan_node for a machine whose kernel files are `system`.
NodeLinks plan_node(std::span<const Seat> seats, const SystemFiles& system);

}  // namespace rf
