#include "bootstrap/poller.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"

namespace rf {

void Poller::watch(int fd, bool read, bool write) {
  watched_.push_back({fd, static_cast<short>((read ? POLLIN : 0) | (write ? POLLOUT : 0)), 0});
}

void Poller::wake_by(Clock::time_point deadline) { deadline_ = std::min(deadline_, deadline); }

void Poller::wait() {
  constexpr int64_t kSecond = 1'000'000'000;
  const int64_t left =
      std::max<int64_t>(std::chrono::nanoseconds(deadline_ - Clock::now()).count(), 0);
  const timespec limit{left / kSecond, left % kSecond};
  const bool endless = deadline_ == Clock::time_point::max();
  if (::ppoll(watched_.data(), watched_.size(), endless ? nullptr : &limit, nullptr) < 0 &&
      errno != EINTR) {
    fail_errno("poll");
  }
  for (const pollfd& entry : watched_) {
    if (entry.revents != 0) ready_.push_back(entry.fd);
  }
  std::ranges::sort(ready_);
}

bool Poller::ready(int fd) const { return std::ranges::binary_search(ready_, fd); }

Doorbell::Doorbell() : event_([] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }) {
  if (!event_) fail_errno("eventfd");
}

void Doorbell::ring() const { ::eventfd_write(fd(), 1); }

void Doorbell::clear() const {
  eventfd_t count = 0;
  ::eventfd_read(fd(), &count);
}

}  // namespace rf
