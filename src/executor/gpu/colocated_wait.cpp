#include "executor/gpu/colocated_wait.hpp"

#include "base/error.hpp"

namespace rf {

void wait_for_colocated(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                        Status& status, const Deadline& deadline,
                        const std::function<bool()>& is_over,
                        const std::function<Awaited()>& awaited) {
  const Clock::time_point since = Clock::now();
  while (!changed.wait_for(lock, Deadline::kPollInterval, is_over)) {
    const std::chrono::duration<double, std::milli> waited = Clock::now() - since;
    const auto [signature, ranks] = awaited();
    const std::string call = describe(signature, 0, ranks.empty() ? -1 : ranks[0]);
    status.record_stalled(0, signature);
    for (const int rank : ranks) status.record_stall(waited.count(), rank);
    if (__atomic_load_n(&status.stop, __ATOMIC_RELAXED) != 0) {  // it orders nothing
      fail(rfInternalError, "{} was stopped", call);
    }
    if (deadline.expired()) {
      fail(rfTimeout,
           "{} timed out after {:g} s waiting for {}, on the same GPU in this process; one thread "
           "that drives several ranks must put their calls in a group",
           call, deadline.seconds(), rank_list(ranks));
    }
  }
}

}  // namespace rf
