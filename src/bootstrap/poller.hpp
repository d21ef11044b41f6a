// Waiting for several descriptors and deadlines at once.
#pragma once

#include <poll.h>

#include <vector>

#include "base/deadline.hpp"
#include "bootstrap/process.hpp"

namespace rf {

/// One wait. Every descriptor is non-blocking, so a stale `ready` costs only a system call.
class Poller {
 public:
  void watch(int fd, bool read, bool write = false);
  void wake_by(Clock::time_point deadline);
  void wait();
  [[nodiscard]] bool ready(int fd) const;

  [[nodiscard]] const std::vector<pollfd>& watched() const { return watched_; }
  [[nodiscard]] Clock::time_point deadline() const { return deadline_; }

 private:
  std::vector<pollfd> watched_;
  std::vector<int> ready_;  ///< sorted
  Clock::time_point deadline_ = Clock::time_point::max();
};

/// Lets any thread end another's wait.
class Doorbell {
 public:
  Doorbell();
  void ring() const;
  void clear() const;
  [[nodiscard]] int fd() const { return event_.get(); }

 private:
  Descriptor event_;
};

}  // namespace rf
