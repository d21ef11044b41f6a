#include "comm/watchdog.hpp"

#include "bootstrap/process.hpp"
#include "comm/violation.hpp"

namespace rf {
namespace {

using namespace std::chrono_literals;

/// A peer may leave as soon as its own last call is over, while this rank is still finishing it.
constexpr auto kGrace = 250ms;
/// Between looks at the executor's status while nothing is amiss. A kernel cannot wake a thread.
constexpr auto kIdleRest = 250ms;
/// After a peer's abort that has hit no call, the time to ask whether the last one went well.
constexpr auto kTimeToAsk = 1s;

}  // namespace

Watchdog::Watchdog(Health& health, Hold& hold, Executor& executor, SharedDoorbell& doorbell,
                   uint64_t communicator, const Settings& settings)
    : health_(health),
      hold_(hold),
      executor_(executor),
      status_(executor.status()),
      communicator_(communicator),
      timeout_seconds_(settings.timeout_seconds),
      warn_ms_(settings.knob("warn_ms", 60'000)),
      thread_(start_thread("rf-watchdog", [this] { watch(); })) {
  hold_.attach(&status_);
  health_.on_failure([this, &doorbell] {
    __atomic_store_n(&status_.stop, 1U, __ATOMIC_RELEASE);  // pairs with the executor's waits
    doorbell.ring(true);
    rouse();
  });
  health_.on_departure([this] { rouse(); });
  rouse();
}

Watchdog::~Watchdog() {
  health_.on_failure({});
  health_.on_departure({});
  hold_.attach(nullptr);
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Watchdog::translate() const {
  if (status_.violation.kind != ringfence::detail::Misuse::None) {
    if (const auto error = explain(status_.violation, timeout_seconds_)) health_.fail(*error);
    return;
  }
  const FaultReport& report = status_.report;
  const std::string call = describe(report.mine, report.call, report.peer);
  switch (report.fault) {
    case Fault::Mismatch:
      health_.fail({rfMismatch, describe_mismatch(report.call, health_.rank(), report.mine,
                                                  report.peer, report.theirs)});
      break;
    case Fault::Timeout:
      health_.fail(
          {rfTimeout, report.peer < 0
                          ? text("a call waited {:g} s for the one before it, on another stream",
                                 timeout_seconds_)
                          : text("{} timed out after {:g} s waiting for rank {}", call,
                                 timeout_seconds_, report.peer)});
      break;
    case Fault::PeerQuit:
      // The peer's watchdog may rest that long before it sees the fault.
      if (!health_.await_reason(report.peer, kIdleRest + kGrace)) {
        health_.fail({rfRemoteError, text("{}: rank {} has failed", call, report.peer)});
      } else if (const auto withdrawal = health_.withdrawal(report.peer)) {
        health_.fail(*withdrawal);
      }
      break;
    case Fault::Closed:
      health_.fail(*explain({ringfence::detail::Misuse::Closed, 0, 0, 0, 0, 0}, timeout_seconds_));
      break;
    case Fault::BadBuffer:
      health_.fail({rfRemoteError, text("{}: rank {} offered a buffer outside the memory that it "
                                        "has registered",
                                        call, report.peer)});
      break;
    case Fault::Stopped:
    case Fault::None:
      break;  // whoever stopped it has the reason
  }
}

bool Watchdog::rest(Clock::duration longest) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, longest, [&] { return closed_ || std::exchange(roused_, false); });
  return !closed_;
}

void Watchdog::rouse() {
  const std::scoped_lock lock(mutex_);
  roused_ = true;
  changed_.notify_all();
}

void Watchdog::watch() {
  try {
    if (await_failure()) attend_failure();
    health_.dump();  // even if nobody asks for the error, or the rank is freed at once
  } catch (...) {
    health_.fail(thread_failure());
  }
  hold_.release();
}

bool Watchdog::await_failure() {
  for (Clock::time_point alert_until; !health_.failed();) {
    const auto withdrawal = health_.withdrawal();
    const bool alert = Clock::now() < alert_until || health_.first_death() ||
                       (withdrawal && withdrawal->code == rfAborted);
    if (!rest(alert ? Deadline::kPollInterval : kIdleRest)) return false;
    collect();
    const std::map<int, uint64_t> stalls = take_stalls();
    if (!stalls.empty()) alert_until = Clock::now() + kIdleRest;
    note_wait(stalls);
    // After a long rest a stall may be long over. One that isn't comes again.
    if (alert) judge_departures(stalls);
    judge_withdrawal();
    warn_of(stalls);
  }
  return true;
}

void Watchdog::attend_failure() {
  while (health_.dormant()) {
    if (!rest(kIdleRest)) return;
    // Only a graph's replay gets past the checks of a call.
    if (call_failed()) health_.rouse();
  }
  const Clock::time_point since = Clock::now();
  health_.dump();
  while (hold_.lasts(Clock::now() - since) && rest(5 * Deadline::kPollInterval)) {
  }
}

std::map<int, uint64_t> Watchdog::take_stalls() const {
  std::map<int, uint64_t> stalls;
  for (uint64_t& word : status_.stalls) {
    // Not an exchange, which a GPU's write over PCIe might not respect. A lost stall comes again.
    const uint64_t stall = __atomic_load_n(&word, __ATOMIC_RELAXED);
    if (stall == 0) continue;
    __atomic_store_n(&word, 0, __ATOMIC_RELAXED);
    stalls[Status::stall_peer(stall)] = Status::stall_ms(stall);
  }
  return stalls;
}

void Watchdog::judge_departures(const std::map<int, uint64_t>& stalls) const {
  const auto overdue = [](const Health::Departure& left) {
    return Clock::now() - left.when > kGrace;
  };
  const auto blame = [&](const Mesh::Loss& loss) {
    health_.fail({rfRemoteError, text("rank {} {}", loss.peer, loss.cause)});
  };
  if (const auto death = health_.first_death(); death && overdue(*death)) blame(death->loss);
  for (const auto& [peer, milliseconds] : stalls) {
    if (const auto withdrawal = health_.withdrawal(peer)) {
      if (Clock::now() - withdrawal->when > kGrace) health_.fail(*withdrawal);
      continue;
    }
    const auto left = health_.departure(peer);
    if (!left) continue;
    if (!left->loss.goodbye) {
      blame(left->loss);
    } else if (overdue(*left)) {
      health_.fail(
          {rfRemoteError, text("rank {} destroyed its communicator without making the call "
                               "that waits for it",
                               peer)},
          peer);
    }
  }
}

void Watchdog::judge_withdrawal() {
  const auto withdrawal = health_.withdrawal();
  if (!withdrawal || health_.failed()) return;
  const uint64_t calls = health_.recorder().collectives();
  if (calls > withdrawal->calls) return health_.fail(*withdrawal);
  if (withdrawal->code != rfAborted) return;
  const bool busy = calls < withdrawal->calls || !executor_.idle();
  busy_at_ = busy ? Clock::now() : std::max(busy_at_, withdrawal->when);
  if (Clock::now() - busy_at_ > kTimeToAsk) health_.fail(*withdrawal, true);
}

void Watchdog::note_wait(const std::map<int, uint64_t>& stalls) const {
  if (stalls.empty()) return;
  std::vector<int> peers;
  peers.reserve(stalls.size());
  for (const auto& [peer, milliseconds] : stalls) peers.push_back(peer);
  const auto word = [&](size_t i) {
    return __atomic_load_n(&status_.stalled[i], __ATOMIC_RELAXED);
  };
  if (word(0) == 0) return;
  const std::string call = describe({word(1), word(2)}, word(0) - 1, peers[0]);
  health_.recorder().note_wait(communicator_, health_.rank(),
                               text("{} for {}", call, rank_list(peers)));
}

void Watchdog::warn_of(const std::map<int, uint64_t>& stalls) {
  const std::chrono::milliseconds period(warn_ms_);
  if (warned_at_ != Clock::time_point{} && Clock::now() - warned_at_ < period) return;
  std::vector<int> slow;
  uint64_t longest = 0;
  for (const auto& [peer, milliseconds] : stalls) {
    if (milliseconds < warn_ms_) continue;
    slow.push_back(peer);
    longest = std::max(longest, milliseconds);
  }
  if (slow.empty() || health_.failed()) return;
  warned_at_ = Clock::now();
  health_.warn(text("a call has waited {:.1f} s for {}; it fails after {:g} s",
                    static_cast<double>(longest) / 1e3, rank_list(slow), timeout_seconds_));
}

}  // namespace rf
