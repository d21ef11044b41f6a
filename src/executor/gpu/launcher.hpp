// Puts the calls of GPU ranks into their streams, with as few launches as it can.
#pragma once

#include <exception>
#include <span>

#include "executor/gpu/executor.hpp"

namespace rf {

struct GpuAssignment {
  GpuExecutor* executor;
  std::span<const Job* const> jobs;  ///< all for one stream
  double timeout_seconds;
  std::exception_ptr error;  ///< why they weren't launched
};

/// The ranks have equally many jobs, at most kBatchWorks. Those of one communicator are adjacent.
void launch_on_gpus(std::span<GpuAssignment> assignments);

}  // namespace rf
