// Picks the kernels for some Works, and launches them.
#pragma once

#include <span>

#include "executor/gpu/executor.hpp"

namespace rf {

/// Works of one rank, to run in order.
struct Row {
  GpuExecutor* executor;
  std::span<const kernels::Work> works;
};

/// For ranks of one communicator, which have equally many Works. Their device is current.
void launch_ranks(std::span<const Row> rows, gpu::StreamRef stream);
/// For ranks of different communicators, which all span nodes or else none does. They run side by
/// side in one kernel, since peers may take the communicators in any order. They share
/// `most_blocks`.
void launch_communicators(std::span<const Row> rows, uint32_t most_blocks, gpu::StreamRef stream);

}  // namespace rf
