// How a rank waits on the host for the calls of others in its crew.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "base/patience.hpp"
#include "executor/status.hpp"

namespace rf {

struct Awaited {
  std::string call;
  std::vector<int> ranks;
};

/// Returns once `is_over`. Until then `awaited` says what for, which goes to the rank's `status`.
/// Throws if the rank is stopped, or patience runs out.
void wait_for_crew(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                   Status& status, const Patience& patience, const std::function<bool()>& is_over,
                   const std::function<Awaited()>& awaited);

}  // namespace rf
