// A thread that turns what the executor reports, and the loss of peers, into warnings and failure.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/settings.hpp"
#include "comm/health.hpp"
#include "comm/hold.hpp"
#include "executor/executor.hpp"
#include "transport/doorbell.hpp"

namespace rf {

class Watchdog {
 public:
  Watchdog(Health& health, Hold& hold, Executor& executor, SharedDoorbell& doorbell,
           uint64_t communicator, const Settings& settings);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Whether the executor has reported a fault. Pairs with its release.
  [[nodiscard]] bool call_failed() const {
    return __atomic_load_n(&status_.reported, __ATOMIC_ACQUIRE) != 0;
  }
  /// Afterwards a fault that the executor has reported is in Health. Any thread may call it.
  void collect() const {
    if (call_failed() && !health_.failed()) translate();
  }

 private:
  void translate() const;
  /// A departure or a failure ends it early. False once the watchdog is closing.
  bool rest(Clock::duration longest);
  void rouse();
  void watch();
  bool await_failure();
  void attend_failure();
  std::map<int, uint64_t> take_stalls() const;
  void judge_departures(const std::map<int, uint64_t>& stalls) const;
  void judge_withdrawal();
  void note_wait(const std::map<int, uint64_t>& stalls) const;
  void warn_of(const std::map<int, uint64_t>& stalls);

  Health& health_;
  Hold& hold_;
  Executor& executor_;
  Status& status_;
  uint64_t communicator_;
  double timeout_seconds_;
  uint64_t warn_ms_;
  Clock::time_point warned_at_;
  Clock::time_point busy_at_;  ///< when a call was last seen to run, after a peer's abort

  std::mutex mutex_;
  std::condition_variable changed_;
  bool roused_ = false;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace rf
