// Joins a kernel and a CPU routine that take the same arguments.
#pragma once

#include <algorithm>

#include "executor/stage.hpp"
#include "stages/kernels.hpp"

namespace rf::stages {

/// `threads` is how many the kernel has work for. It takes any number of blocks.
template <class Arguments>
auto launcher(KernelName name, rfDataType_t type, uint64_t threads, const Arguments& arguments) {
  return [=](const StageLaunch& launch) {
    Arguments whole = arguments;
    whole.frame = launch.frame;
    const uint64_t blocks =
        std::clamp<uint64_t>(ceil_div<uint64_t>(threads, kStageThreads), 1, launch.most_blocks);
    gpu::launch(find_kernel(name, type), static_cast<unsigned>(blocks), 1, kStageThreads, &whole,
                launch.stream, launch.frame.work.overlaps);
  };
}

/// For a stage that waits for nobody.
template <class Arguments, class Routine>
Stage make_stage(KernelName name, rfDataType_t type, uint64_t threads, const Arguments& arguments,
                 Routine routine) {
  return {launcher(name, type, threads, arguments), [=](cpu::Attempt& attempt) {
            routine(arguments);
            attempt.done = true;
          }};
}

}  // namespace rf::stages
