// A job that is neither a schedule nor a send/receive: it brings a kernel, and a routine for a CPU
// rank. Calls such as the quantized all-reduce are a row of stages and plain collectives.
#pragma once

#include <functional>
#include <vector>

#include "executor/cpu/attempt.hpp"
#include "executor/gpu/work.hpp"
#include "platform/gpu.hpp"
#include "tracker/tracker.hpp"

namespace rf {

struct StageLaunch {
  kernels::StageFrame frame;
  gpu::StreamRef stream;
  uint32_t most_blocks;  ///< for a kernel that waits for nobody
};

struct Stage {
  /// A result that a failure fills with one byte, so that it doesn't pass for a good one.
  struct Spoil {
    CheckedSpan buffer;
    uint8_t byte;
  };

  /// The kernel counts its end as a Work's does.
  std::function<void(const StageLaunch&)> launch;
  /// Called until the attempt is done or has a fault. It never blocks.
  std::function<void(cpu::Attempt&)> advance;

  std::vector<CheckedSpan> reads{};  ///< of the user's buffers, as are the writes
  std::vector<CheckedSpan> writes{};
  std::vector<Spoil> spoils{};  ///< at most StageFrame::kSpoils
  bool requests = false;        ///< it may push some for the proxy
  /// The next job has a header, but is a part of the same call and shares its number.
  bool header_follows = false;
};

}  // namespace rf
