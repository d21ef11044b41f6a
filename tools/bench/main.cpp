// ringfence-bench: times the collectives and checks their results. docs/benchmark.md is the manual.
#include <algorithm>
#include <cstdlib>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "options.hpp"
#include "run.hpp"
#include "team.hpp"
#include "workloads/workloads.hpp"

namespace rf::bench {
namespace {

int count_processes(const Options& options, rfBackend_t backend) {
  const bool shaped = options.ranks_per_thread > 0 || options.threads > 0;
  if (options.ranks == 0) return shaped ? 1 : default_ranks(backend);
  const int each = options.ranks_per_process();
  if (options.ranks > kMaxLocalRanks) {
    throw UsageError(text("--ranks is {}, but one machine holds at most {}; use mpirun for more",
                          options.ranks, kMaxLocalRanks));
  }
  if (options.ranks % each != 0) {
    throw UsageError(text("--ranks is {}; use a multiple of -g times -t, {}", options.ranks, each));
  }
  return options.ranks / each;
}

int launch(const Options& options) {
  // Through the environment, so that Ringfence's drop-in follows it too when it is the peer.
  if (!options.backend.empty()) setenv("RINGFENCE_BACKEND", options.backend.c_str(), 1);
  if (options.against_mpi() && options.creations > 0) {
    throw UsageError("--creation cannot time MPI, which connects at start-up; leave one out");
  }
  const Settings settings = Settings::load();
  const double timeout = settings.timeout_seconds + kExtraWaitSeconds;
  const Work work = [&](Team& processes) {
    return run_on_threads(processes, std::max(options.threads, 1), [&](Team& team) {
      return (options.workload ? run_workload : run)(options, team, settings.backend, timeout);
    });
  };
  if (launched_by_mpi()) return run_under_mpi(work);
  if (options.against_mpi()) {
    throw UsageError("--against mpi needs a launcher: mpirun -np 2 ringfence-bench --against mpi");
  }
  return run_forked(count_processes(options, settings.backend), timeout, work);
}

}  // namespace
}  // namespace rf::bench

int main(int argc, char** argv) {
  using namespace rf::bench;
  try {
    const std::optional<Options> options = parse_options(argc, argv);
    return options ? launch(*options) : 0;
  } catch (...) {
    const Failure failure = current_failure();
    print_failure(failure.message);
    return failure.status;
  }
}
