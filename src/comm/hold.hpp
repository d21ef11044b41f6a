// Frameworks with a watchdog count on a failed collective never ending, so on request a failed call
// holds its stream. This decides for how long.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>

#include "base/deadline.hpp"
#include "executor/status.hpp"

namespace rf {

/// Any thread may call any method.
class Hold {
 public:
  enum class When : uint8_t { Never, Watched, Always };

  /// While one lives, the process holds no stream: the calls that a recovery waits for may be
  /// behind another communicator's, which only the waiting thread would release.
  struct Recovery {
    Recovery();
    Recovery(const Recovery&) = delete;
    Recovery& operator=(const Recovery&) = delete;
    ~Recovery();
  };

  explicit Hold(double timeout_seconds) : timeout_(timeout_seconds) {}

  void set(When when);
  /// Null before the status goes.
  void attach(Status* status);
  /// For good.
  void release();
  /// For abort and destroy. A watchdog that aborts goes on to end the process, and the program must
  /// not save a checkpoint first, so from that thread the release comes a little later.
  void end();

  /// This thread makes a call.
  void note_call() {
    if (last_caller_.load(std::memory_order_relaxed) != this_thread()) add_caller();
  }
  /// This thread has asked for the error. One that never makes a call is a watchdog.
  void note_poll(bool failed);
  /// Releases the stream if it is time. Returns whether it is still held.
  bool lasts(Clock::duration since_failure);

 private:
  /// Unlike a std::thread::id, it is never used again.
  static uint64_t this_thread();
  void add_caller();
  void publish() const;

  std::chrono::duration<double> timeout_;
  std::atomic<uint64_t> last_caller_{0};  ///< it orders nothing

  std::mutex mutex_;
  Status* status_ = nullptr;
  When when_ = When::Never;
  bool released_ = false;
  bool watched_ = false;
  std::set<uint64_t> told_;  ///< the watchdogs that have got the error
  std::optional<Clock::time_point> ends_at_;
  std::set<uint64_t> callers_;
};

}  // namespace rf
