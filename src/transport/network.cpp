// The proxy thread: when it works, when it sleeps, and when it lets the rank do its work.
#include "transport/network.hpp"

#include <sys/prctl.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "base/log.hpp"
#include "bootstrap/process.hpp"
#include "topology/node_links.hpp"
#include "transport/network_links.hpp"

namespace rf {
namespace {

using namespace std::chrono_literals;

// Nothing announces a kernel's writes, so after any activity the proxy first spins, then naps, and
// only then dozes.
constexpr auto kSpinTime = 2ms;
constexpr auto kNapTime = 200ms;
constexpr auto kNap = 50us;
constexpr auto kDoze = 1ms;
/// While a CPU rank does the work, each look takes its core from it.
constexpr auto kStandBack = 5ms;
constexpr auto kTendInterval = 20ms;

}  // namespace

class Network::Proxy {
 public:
  Proxy(Mesh& mesh, Options options)
      : mesh_(mesh),
        options_(std::move(options)),
        links_(mesh, options_.layout, options_.interfaces) {
    mesh_.on_message(Topic::Network, [this](const Message& message) {
      const Lock lock(mutex_);
      links_.hear(message);
      ask_for_tending();
    });
    try {
      thread_ = start_thread("rf-proxy", [this] { run(); });
    } catch (...) {
      mesh_.on_message(Topic::Network, {});
      throw;
    }
  }
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy() {
    mesh_.on_message(Topic::Network, {});
    stopping_.store(true, std::memory_order_relaxed);
    doorbell_.ring();
    thread_.join();
  }

  [[nodiscard]] bool inherited() const { return generation_ != fork_generation(); }

  void open(int peer, std::byte* in, std::byte* out, bool pairs_only) {
    const Lock lock(mutex_);
    links_.open(peer, in, out, pairs_only);
    ask_for_tending();
  }

  void await(std::span<const int> peers, const Deadline& deadline) {
    std::vector<int> missing(peers.begin(), peers.end());
    const bool done = wait_until(deadline, [&] {
      std::erase_if(missing, [&](int peer) { return links_.proven(peer); });
      return missing.empty();
    });
    if (done) return;
    fail(rfTimeout,
         "no test pattern came from {} over UCX within {} s; check the firewall and the MTU, or "
         "choose devices with RINGFENCE_SOCKET_IFNAME or UCX_NET_DEVICES",
         rank_list(missing), deadline.seconds());
  }

  void flush(const Deadline& deadline) {
    {
      const Lock lock(mutex_);
      links_.start_flush();
    }
    std::vector<int> missing;
    if (wait_until(deadline, [&] { return (missing = links_.unflushed()).empty(); })) return;
    fail(rfTimeout, "{} didn't confirm this rank's last messages within {} s", rank_list(missing),
         deadline.seconds());
  }

  void rouse() {
    if (ever_helped_.load(std::memory_order_relaxed)) return;
    // Sequentially consistent, with `rest`: it sees `roused_`, or this sees `resting_`.
    roused_.store(true);
    if (resting_.load() && resting_.exchange(false)) doorbell_.ring();
  }

  bool progress(const NetworkLinks::Intake& intake) {
    helped_.store(true, std::memory_order_relaxed);
    ever_helped_.store(true, std::memory_order_relaxed);
    return work(Clock::now(), false, intake);
  }

  void leave() {
    if (sending_.load(std::memory_order_relaxed)) hand_over();
  }

  template <class Use>
  auto with_links(Use use) {
    const Lock lock(mutex_);
    return use(links_);
  }

  void hand_over() {
    helped_.store(false, std::memory_order_relaxed);
    doorbell_.ring();
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  void ask_for_tending() {
    needs_tending_.store(true, std::memory_order_relaxed);
    doorbell_.ring();
  }

  /// Returns false at the deadline. `done` is asked under the lock.
  bool wait_until(const Deadline& deadline, const std::function<bool()>& done) {
    hand_over();
    for (;;) {
      Lock lock(mutex_);
      if (breakdown_) throw Error(*breakdown_);
      if (changed_.wait_for(lock, Deadline::kPollInterval, done)) return true;
      lock.unlock();
      if (deadline.expired()) return false;
    }
  }

  bool work(Clock::time_point now, bool tend, const NetworkLinks::Intake& intake = {}) {
    const UcxCall call;
    Lock lock(mutex_);
    if (tend) links_.tend(now);
    if (tend && links_.introducing()) needs_tending_.store(true, std::memory_order_relaxed);
    links_.pump(now, intake);
    sending_.store(links_.sending(), std::memory_order_relaxed);
    const NetworkLinks::Events events = links_.take_events();
    lock.unlock();
    if (tend || events.moved) changed_.notify_all();
    if (events.arrived && options_.on_arrival) options_.on_arrival();
    for (const auto& [peer, cause] : events.broken) {
      if (options_.on_broken) options_.on_broken(peer, cause);
    }
    return events.moved;
  }

  /// Sleeps until the doorbell rings or `time` has passed, or, if it `listens`, something arrives.
  void rest(Clock::duration time, bool listens) {
    Poller poller;
    poller.watch(doorbell_.fd(), true);
    poller.wake_by(Clock::now() + time);
    if (listens) {
      const UcxCall call;
      const Lock lock(mutex_);
      if (!links_.arm(poller)) return;
    }
    resting_.store(true);
    if (!roused_.load()) poller.wait();
    resting_.store(false);
    if (poller.ready(doorbell_.fd())) doorbell_.clear();
  }

  void serve() {
    Clock::time_point active = Clock::now();
    Clock::time_point next_tending;
    while (!stopping_.load(std::memory_order_relaxed)) {
      const Clock::time_point now = Clock::now();
      if (roused_.load() && roused_.exchange(false)) active = now;
      const bool helped = helped_.exchange(false, std::memory_order_relaxed);
      const bool tend =
          needs_tending_.exchange(false, std::memory_order_relaxed) || now >= next_tending;
      if (tend) next_tending = now + kTendInterval;
      const bool moved = (tend || !helped) && work(now, tend);
      if (helped) {
        rest(kStandBack, false);
      } else if (moved) {
        active = Clock::now();
      } else if (ever_helped_.load(std::memory_order_relaxed) || now - active > kNapTime) {
        rest(kDoze, true);  // a rank that helps sends its own writes
      } else if (now - active > kSpinTime || options_.pci_address.empty()) {
        rest(kNap, true);  // spinning would take a CPU rank's core
      } else {
        std::this_thread::yield();
      }
    }
  }

  void run() {
    try {
      if (!options_.pci_address.empty()) bind_thread_near(options_.pci_address);
      ::prctl(PR_SET_TIMERSLACK, 1000UL);  // the default would double each nap
      serve();
    } catch (...) {
      const Error error = current_error();
      log(rfLogWarn, "rank {}: its network proxy failed: {}", mesh_.rank(), error.what());
      const Lock lock(mutex_);
      breakdown_ = error;
    }
  }

  Mesh& mesh_;
  const Options options_;
  const uint32_t generation_ = fork_generation();
  Doorbell doorbell_;

  std::mutex mutex_;
  std::condition_variable changed_;
  NetworkLinks links_;
  std::optional<Error> breakdown_;

  // Hints, which order nothing: the mutex guards all that they speak of.
  std::atomic<bool> stopping_{false};
  std::atomic<bool> needs_tending_{false};
  std::atomic<bool> helped_{false};  ///< since the proxy last looked
  std::atomic<bool> ever_helped_{false};
  std::atomic<bool> sending_{false};
  std::atomic<bool> roused_{false};
  std::atomic<bool> resting_{false};

  std::thread thread_;
};

Network::Network(Mesh& mesh, Options options)
    : proxy_(std::make_unique<Proxy>(mesh, std::move(options))) {}

Network::~Network() {
  // A forked child has no proxy thread, and closing would end its parent's connections.
  if (proxy_->inherited()) std::ignore = proxy_.release();
}

void Network::open(int peer, std::byte* in, std::byte* out, bool pairs_only) {
  proxy_->open(peer, in, out, pairs_only);
}

void Network::await(std::span<const int> peers, const Deadline& deadline) {
  proxy_->await(peers, deadline);
}

void Network::flush(const Deadline& deadline) { proxy_->flush(deadline); }
void Network::rouse() { proxy_->rouse(); }
bool Network::progress(Taker* taker) { return proxy_->progress({.taker = taker}); }
void Network::send_now() { proxy_->progress({.deferred = true}); }
void Network::leave() { proxy_->leave(); }
void Network::hand_over() { proxy_->hand_over(); }

bool Network::borrows() const { return proxy_->with_links(std::mem_fn(&NetworkLinks::borrows)); }

void Network::lend(int peer, uint32_t queue, uint32_t message, const std::byte* data) {
  proxy_->with_links([&](NetworkLinks& links) { links.lend(peer, queue, message, data); });
}

bool Network::has_loans() const {
  return proxy_->with_links(std::mem_fn(&NetworkLinks::has_loans));
}
void Network::recall() { proxy_->with_links(std::mem_fn(&NetworkLinks::recall)); }

}  // namespace rf
