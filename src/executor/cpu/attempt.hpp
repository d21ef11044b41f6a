// What the parts of a CPU rank tell their executor, and how they wake a peer.
#pragma once

#include <vector>

#include "executor/status.hpp"
#include "transport/doorbell.hpp"

namespace rf::cpu {

/// A peer that is a GPU, or on another node, has no doorbell.
inline void ring(SharedDoorbell* doorbell, bool surely) {
  if (doorbell != nullptr) doorbell->ring(surely);
}

/// What a call found when it tried to go on. None of a CPU rank's parts ever blocks, so that one
/// thread can drive several ranks.
struct Attempt {
  bool moved = false;
  bool done = false;
  bool for_header = false;   ///< it waits for peers to make their call, not for data
  std::vector<int> awaited;  ///< the ranks that it waits for
  FaultReport fault;

  void reset() {
    moved = done = for_header = false;
    awaited.clear();
    fault.fault = Fault::None;
  }
};

}  // namespace rf::cpu
