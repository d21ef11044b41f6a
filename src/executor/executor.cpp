#include "executor/executor.hpp"

#include <algorithm>

#include "executor/cpu/executor.hpp"
#include "executor/gpu/colocated.hpp"

namespace rf {

std::unique_ptr<Executor> Executor::make(const ExecutorSetup& setup, uint64_t communicator,
                                         std::span<const int> colocated) {
  if (setup.device == kHost) return std::make_unique<CpuExecutor>(setup);
  return std::make_unique<GpuExecutor>(
      setup,
      colocated.size() > 1 ? ColocatedRanks::find(communicator, setup.device, colocated) : nullptr);
}

void Executor::submit(std::span<Submission> submissions) {
  if (submissions.size() == 1) return submissions[0].executor->start(submissions);
  // GPUs first, since the CPU's jobs may wait for theirs.
  const auto on_cpu = std::ranges::stable_partition(
      submissions, [](const Submission& each) { return !each.executor->runs_on_caller(); });
  for (const std::span part :
       {submissions.first(submissions.size() - on_cpu.size()), submissions.last(on_cpu.size())}) {
    if (!part.empty()) part[0].executor->start(part);
  }
}

}  // namespace rf
