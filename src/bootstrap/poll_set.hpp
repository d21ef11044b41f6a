// Many waits that last, each under a key, at a cost that doesn't depend on how many are idle.
#pragma once

#include <cstdint>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "bootstrap/poller.hpp"

namespace rf {

/// Each event is reported once: whoever serves a key adds what it waits for next. A descriptor that
/// is closed needs no removal, and a key may come up with nothing to do.
class PollSet {
 public:
  PollSet();

  /// `key` comes up once `wait` would have ended.
  void add(uint32_t key, const Poller& wait);
  /// Returns whether that is sooner than `key` was due.
  bool wake_by(uint32_t key, Clock::time_point deadline);
  void wake(uint32_t key) { wake_by(key, {}); }

  void watch(Poller& poller) const;
  /// The keys that have come up, ascending. It doesn't wait.
  std::vector<uint32_t> take();

 private:
  Descriptor epoll_;
  std::unordered_map<uint32_t, Clock::time_point> deadlines_;
  std::set<std::pair<Clock::time_point, uint32_t>> by_deadline_;
};

}  // namespace rf
