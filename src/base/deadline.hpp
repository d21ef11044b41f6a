// What bounds a wait on the host: a deadline, and a check that ends it early.
#pragma once

#include <chrono>
#include <functional>
#include <utility>

namespace rf {

using Clock = std::chrono::steady_clock;

class Deadline {
 public:
  /// A waiter calls `expired` at least this often.
  static constexpr std::chrono::milliseconds kPollInterval{20};

  /// `check` throws an Error once the wait is pointless: an abort, or a peer's failure.
  explicit Deadline(double seconds, std::function<void()> check = {})
      : seconds_(seconds),
        deadline_(Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                     std::chrono::duration<double>(seconds))),
        check_(std::move(check)) {}

  /// On true the waiter throws rfTimeout, naming the ranks that it waited for.
  [[nodiscard]] bool expired() const {
    if (check_) check_();
    return Clock::now() >= deadline_;
  }
  [[nodiscard]] double seconds() const { return seconds_; }

 private:
  double seconds_;
  Clock::time_point deadline_;
  std::function<void()> check_;
};

}  // namespace rf
