#include "executor/gpu/crew_wait.hpp"

#include "base/error.hpp"

namespace rf {

void wait_for_crew(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                   Status& status, const Patience& patience, const std::function<bool()>& is_over,
                   const std::function<Awaited()>& awaited) {
  const Clock::time_point since = Clock::now();
  while (!changed.wait_for(lock, Patience::kPollInterval, is_over)) {
    const std::chrono::duration<double, std::milli> waited = Clock::now() - since;
    const auto [call, ranks] = awaited();
    for (const int rank : ranks) status.note_stall(waited.count(), rank);
    if (__atomic_load_n(&status.stop, __ATOMIC_RELAXED) != 0) {  // it orders nothing
      fail(rfAborted, "{} was stopped", call);
    }
    if (patience.expired()) {
      fail(rfTimeout,
           "{} timed out after {:g} s waiting for {}, on the same GPU in this process; one thread "
           "that drives several ranks must put their calls in a group",
           call, patience.seconds(), rank_list(ranks));
    }
  }
}

}  // namespace rf
