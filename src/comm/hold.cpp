#include "comm/hold.hpp"

namespace rf {
namespace {

// How long a watchdog has to ask for the error. A thread that has asked before may be one that
// synchronizes first, so even that wait must end.
constexpr std::chrono::milliseconds kForUnseenWatchdog{500};
constexpr std::chrono::milliseconds kForSeenWatchdog{5000};
constexpr std::chrono::milliseconds kAfterWatchdogsAbort{2000};
constexpr size_t kMostCallers = 1024;

// They order nothing.
std::atomic<int> recoveries{0};
std::atomic<uint64_t> threads_seen{0};

}  // namespace

Hold::Recovery::Recovery() { ++recoveries; }

Hold::Recovery::~Recovery() { --recoveries; }

uint64_t Hold::this_thread() {
  thread_local const uint64_t number = ++threads_seen;
  return number;
}

void Hold::set(When when) {
  const std::scoped_lock lock(mutex_);
  when_ = when;
  publish();
}

void Hold::attach(Status* status) {
  const std::scoped_lock lock(mutex_);
  status_ = status;
  publish();
}

void Hold::release() {
  const std::scoped_lock lock(mutex_);
  released_ = true;
  publish();
}

void Hold::end() {
  const std::scoped_lock lock(mutex_);
  if (told_.contains(this_thread())) {
    ends_at_ = ends_at_.value_or(Clock::now() + kAfterWatchdogsAbort);
  }
  released_ |= !ends_at_;
  publish();
}

void Hold::publish() const {
  if (status_ == nullptr) return;
  // It orders nothing.
  __atomic_store_n(&status_->hold, when_ != When::Never && !released_ ? 1U : 0U, __ATOMIC_RELAXED);
}

void Hold::add_caller() {
  const std::scoped_lock lock(mutex_);
  if (callers_.size() == kMostCallers) callers_.clear();
  callers_.insert(this_thread());
  last_caller_.store(this_thread(), std::memory_order_relaxed);
}

void Hold::note_poll(bool failed) {
  if (last_caller_.load(std::memory_order_relaxed) == this_thread()) return;
  const std::scoped_lock lock(mutex_);
  // Before the first call, the thread that polls is waiting for creation.
  if (callers_.empty() || callers_.contains(this_thread())) return;
  watched_ = true;
  if (failed && told_.size() < kMostCallers) told_.insert(this_thread());
}

bool Hold::lasts(Clock::duration since_failure) {
  const std::scoped_lock lock(mutex_);
  const bool wanted = when_ == When::Always || !told_.empty() ||
                      since_failure < (watched_ ? kForSeenWatchdog : kForUnseenWatchdog);
  released_ |= ends_at_ && Clock::now() >= *ends_at_;
  released_ |= when_ == When::Never || !wanted || since_failure >= timeout_ || recoveries > 0;
  publish();
  return !released_;
}

}  // namespace rf
