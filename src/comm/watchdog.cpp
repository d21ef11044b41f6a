#include "comm/watchdog.hpp"

#include "bootstrap/process.hpp"

namespace rf {
namespace {

using namespace std::chrono_literals;

/// A peer may leave as soon as its own last call is over, while this rank is still finishing it.
constexpr auto kGrace = 250ms;
/// Between looks at the executor's status while nothing is amiss. A kernel cannot wake a thread.
constexpr auto kIdleRest = 250ms;

}  // namespace

Watchdog::Watchdog(Health& health, Status& status, SharedDoorbell& doorbell,
                   const Settings& settings)
    : health_(health),
      status_(status),
      timeout_seconds_(settings.timeout_seconds),
      warn_ms_(settings.knob("warn_ms", 60'000)),
      thread_(start_thread("rf-watchdog", [this] { watch(); })) {
  health_.on_failure([this, &status, &doorbell] {
    __atomic_store_n(&status.stop, 1U, __ATOMIC_RELEASE);  // pairs with the executor's waits
    doorbell.ring(true);
    rouse();
  });
  health_.on_death([this] { rouse(); });
  if (health_.first_death()) rouse();
}

Watchdog::~Watchdog() {
  health_.on_failure({});
  health_.on_death({});
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Watchdog::translate() const {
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
      if (health_.await_failure(kIdleRest + kGrace)) break;
      health_.fail({rfRemoteError, text("{}: rank {} has failed", call, report.peer)});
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
    Clock::time_point alert_until;
    while (!health_.failed()) {
      const bool alert = Clock::now() < alert_until || health_.first_death();
      if (!rest(alert ? Deadline::kPollInterval : kIdleRest)) break;
      collect();
      const std::map<int, uint64_t> stalls = take_stalls();
      if (!stalls.empty()) alert_until = Clock::now() + kIdleRest;
      // After a long rest a stall may be long over. One that isn't comes again.
      if (alert) judge_departures(stalls);
      warn_of(stalls);
    }
    health_.dump();  // even if nobody asks for the error, or the rank is freed at once
  } catch (...) {
    health_.fail(current_error());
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
