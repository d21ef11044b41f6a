#include "bootstrap/poll_set.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.hpp"

namespace rf {

PollSet::PollSet() : epoll_([] { return ::epoll_create1(EPOLL_CLOEXEC); }) {
  if (!epoll_) fail_errno("epoll_create1");
}

void PollSet::add(uint32_t key, const Poller& wait) {
  static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT);
  for (const pollfd& entry : wait.watched()) {
    epoll_event event{EPOLLONESHOT | static_cast<uint32_t>(entry.events), {.u32 = key}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, entry.fd, &event) == 0) continue;
    if (errno != ENOENT || ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, entry.fd, &event) != 0) {
      fail_errno("epoll_ctl");
    }
  }
  if (wait.deadline() != Clock::time_point::max()) wake_by(key, wait.deadline());
}

bool PollSet::wake_by(uint32_t key, Clock::time_point deadline) {
  const auto [entry, fresh] = deadlines_.try_emplace(key, deadline);
  if (!fresh) {
    if (entry->second <= deadline) return false;
    by_deadline_.erase({std::exchange(entry->second, deadline), key});
  }
  by_deadline_.emplace(deadline, key);
  return true;
}

void PollSet::watch(Poller& poller) const {
  poller.watch(epoll_.get(), true);
  if (!by_deadline_.empty()) poller.wake_by(by_deadline_.begin()->first);
}

std::vector<uint32_t> PollSet::take() {
  std::array<epoll_event, 256> events;  // any more end the next wait at once
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  if (count < 0 && errno != EINTR) fail_errno("epoll_wait");
  std::vector<uint32_t> keys;
  for (int i = 0; i < count; ++i) keys.push_back(uint32_t{events[i].data.u32});
  const Clock::time_point now = Clock::now();
  while (!by_deadline_.empty() && by_deadline_.begin()->first <= now) {
    keys.push_back(by_deadline_.begin()->second);
    deadlines_.erase(keys.back());
    by_deadline_.erase(by_deadline_.begin());
  }
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  return keys;
}

}  // namespace rf
