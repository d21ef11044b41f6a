// Counts what a shape puts on each link, by building the schedule of every rank.
#pragma once

#include <cstdint>
#include <vector>

#include "schedule/cost.hpp"

namespace rf {

/// Payload only, in multiples of the call's count.
struct Traffic {
  struct Pair {
    int from;
    int to;
    double share;
  };
  std::vector<Pair> pairs;         ///< those that carry data, with all variants together
  std::vector<double> node_sends;  ///< over the network
  std::vector<double> node_receives;
  Load load;
};

/// `wide_ratio` is that of the element type. Takes time in proportion to the messages of a round.
Traffic count_traffic(const Placement& placement, Shape shape, uint32_t wide_ratio = 1);

/// For a collective that has no schedule here, with parts of equal size. Send stands for each rank
/// sending to the next. `pairs` has only those inside nodes.
Traffic count_transfers(const Placement& placement, Collective collective, int root);

}  // namespace rf
