// Puts the calls of GPU ranks into their streams, with as few launches as it can.
#pragma once

#include <functional>
#include <span>

#include "executor/gpu/executor.hpp"

namespace rf {

struct GpuAssignment {
  GpuExecutor* executor;
  std::span<const Job* const> jobs;  ///< all for one stream
  double timeout_seconds;
  /// Called at most once, while the exception that keeps them from being launched is handled. It
  /// must fail the communicator at once, since other ranks of this launch may wait for this one.
  std::function<void()> on_error;
};

/// The ranks have equally many jobs, at most kBatchWorks. Those of one communicator are adjacent.
void launch_on_gpus(std::span<const GpuAssignment> assignments);

}  // namespace rf
