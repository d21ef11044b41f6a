// How a rank waits on the host for the calls of the ranks colocated with it.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

#include "base/deadline.hpp"
#include "executor/status.hpp"

namespace rf {

struct Awaited {
  Signature call;
  std::vector<int> ranks;
};

/// Returns once `is_over`. Until then `awaited` says what for, which goes to the rank's `status`.
/// Throws if the rank is stopped, or the deadline passes.
void wait_for_colocated(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                        Status& status, const Deadline& deadline,
                        const std::function<bool()>& is_over,
                        const std::function<Awaited()>& awaited);

}  // namespace rf
