// The model of a call's time. It knows latencies and bandwidths, and nothing of kernels or caches.
#pragma once

#include <cstdint>

#include "schedule/schedule.hpp"

namespace rf {

inline constexpr double kBytesPerUsPerGbps = 1e3;

/// Whether a chunk may take one hop or two, and a ring or a tree may be the faster.
inline bool cuts_one_buffer(Collective collective) {
  return collective == Collective::AllReduce || collective == Collective::Broadcast ||
         collective == Collective::Reduce;
}

/// The slowest figures of any node, in microseconds and in bytes a microsecond.
struct Speeds {
  explicit Speeds(const Placement& placement);

  double node_latency;
  double network_latency;
  double link;
  double rank;
  double network;
};

/// What a schedule asks of the machine. Traffic is in multiples of the call's count, on whichever
/// is busiest of its kind, in its busier direction.
struct Load {
  double node_hops = 0;  ///< on the longest chain of messages
  double network_hops = 0;
  double chunk = 1;    ///< the size of one chunk
  double link = 0;     ///< between two ranks of a node, in one variant
  double rank = 0;     ///< between a rank and the rest of its node
  double network = 0;  ///< between a node and the other nodes
};

/// The latency of the longest chain, plus the longer of the busiest link's time and the time that
/// one tile needs to be stored and forwarded along that chain.
double modelled_us(const Speeds& speeds, const Load& load, uint64_t bytes);

/// The load of the ring or the tree of AllReduce, Broadcast or Reduce, by formula: the picker has
/// no time to build every rank's schedule.
Load estimate_load(const Placement& placement, Collective collective, rfAlgorithm_t algorithm);

/// The time that the bytes which any algorithm must move would take at full bandwidth.
double limit_us(const Placement& placement, Collective collective, uint64_t bytes);

/// The modelled time of any shape, by formula.
double estimate_us(const Placement& placement, const Shape& shape, uint64_t bytes);

}  // namespace rf
