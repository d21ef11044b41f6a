// How many channels a communicator has, and how large its slots are. All ranks reach the same
// answer.
#pragma once

#include <cstdint>

#include "base/settings.hpp"
#include "schedule/schedule.hpp"
#include "transport/inbox.hpp"

namespace rf {

/// What the ranks are, taken together.
struct Census {
  bool any_gpu = false;
  bool any_cpu = false;
  bool one_gpu = false;  ///< they all share it
  int gpus = 0;
  int blocks = 0;      ///< the fewest that any GPU rank has room for, or is allowed
  int processors = 0;  ///< of the smallest GPU
  bool blocks_given = false;
  bool any_colocated = false;  ///< ranks of one process share a GPU
  bool rdma = false;
  uint32_t streams = 1;  ///< see Network::streams
};

inline constexpr uint64_t kLeastTile = 4096;

struct Sizing {
  InboxLayout layout;
  uint64_t step_bytes = 0;  ///< what one step of the direct algorithm sends, to all peers together
  uint64_t least_tile = kLeastTile;  ///< for which a further channel is used
  uint64_t packet_limit = 0;         ///< the largest buffer that travels as packets
  uint64_t streaming_bytes = 0;      ///< buffers this large shouldn't push slots out of the cache
  uint8_t streaming_keep = 0;        ///< kernels::Work::keep for them
  uint32_t stage_blocks = 0;         ///< see StageLaunch::most_blocks
};

Sizing choose_sizing(const Placement& placement, const Census& census, const Settings& settings,
                     const Tuning& tuning = {});

}  // namespace rf
