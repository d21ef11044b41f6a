// The proxy thread: when it works, when it sleeps, and when it lets the rank do its work.
#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "platform/side.hpp"
#include "transport/network/peers.hpp"

namespace rf {
namespace {

using namespace std::chrono_literals;

/// Nothing announces a kernel's requests, so while some may come the proxy spins. If none has for
/// long, it naps for a thousandth of that time.
constexpr auto kLongestSpin = 100ms;
constexpr auto kLeastNap = 50us;
constexpr auto kLongestNap = 500ms;
/// After a GPU rank's last call, since the next often follows at once.
constexpr auto kLinger = 2ms;
/// While a CPU rank does the work, each look takes its core from it.
constexpr auto kStandBack = 5ms;
/// How long a header waits for the put that follows it, and for the others of the same step.
constexpr auto kHoldForPut = 15us;
constexpr auto kHoldForOthers = 1us;
constexpr auto kBusyNap = 1ms;
constexpr auto kTendInterval = 1s;

std::shared_ptr<RequestQueue> make_requests(int device) {
  if (device == kHost) return std::make_shared<RequestQueue>();
  return std::reinterpret_pointer_cast<RequestQueue>(gpu::allocate_pinned(sizeof(RequestQueue)));
}

class Proxy final : public Network {
 public:
  Proxy(Mesh& mesh, NetworkOptions options, const Deadline& deadline)
      : mesh_(mesh),
        options_(std::move(options)),

        requests_(make_requests(options_.device)),
        workers_(mesh, options_, deadline,
                 [this](const Worker::Events& events) { pass_on(events); }),
        peers_(mesh, workers_, options_) {}

  ~Proxy() override {
    mesh_.on_message(Topic::Network, {});
    stopping_.store(true, std::memory_order_relaxed);
    doorbell_.ring();
    if (thread_.joinable()) thread_.join();
    if (acceptor_.joinable()) acceptor_.join();
    workers_.stop_threads();
    halt();
  }

  [[nodiscard]] bool rdma() const override { return workers_.rdma(); }
  [[nodiscard]] uint32_t streams() const override { return workers_.streams(); }
  [[nodiscard]] bool sends_from_addresses() const override { return from_addresses_; }
  [[nodiscard]] RequestQueue* requests() const override { return requests_.get(); }

  void start(const InboxLayout& layout, std::function<void()> on_arrival) override {
    layout_ = layout;
    on_arrival_ = std::move(on_arrival);
    pool_.emplace(layout, mesh_.ranks(), options_.device, workers_.gpu_direct());
    thread_ = start_thread("rf-proxy", [this] { run(); });
    mesh_.on_message(Topic::Network, [this](const Message& message) {
      const Lock lock(mutex_);
      peers_.hear(message);
      introducing_.store(true, std::memory_order_relaxed);
      doorbell_.ring();
    });
  }

  const ConnectionMemory& connect(int peer, bool neighbour) override {
    // Not under `mutex_`: a GPU runtime may make this wait for kernels, which wait for the proxy.
    const Lock taking(pool_mutex_);
    if (const auto found = opened_.find(peer); found != opened_.end()) return *found->second;
    const ConnectionMemory& memory = pool_.value().take(peer, neighbour);
    opened_[peer] = &memory;
    const Lock lock(mutex_);
    peers_.open(memory, layout_, neighbour);
    if (!introducing_.exchange(true, std::memory_order_relaxed)) doorbell_.ring();
    return memory;
  }

  std::vector<uint32_t> send_test_patterns(std::span<const ConnectionMemory* const> connections,
                                           uint32_t bytes, const Deadline& deadline) override {
    std::vector<uint32_t> queues(connections.size());
    std::vector<int> missing;
    const auto all_came = [&] {
      missing.clear();
      for (size_t i = 0; i < connections.size(); ++i) {
        if (!test(*connections[i], bytes, queues[i])) {
          missing.push_back(connections[i]->connection.peer);
        }
      }
      return missing.empty();
    };
    // UCX reports neither a connection that it cannot accept nor a buffer that it cannot get.
    const auto check_room = [&] {
      require_room_for_ucx(UcxOptions(options_.settings).growth_bytes(), 1);
    };
    if (wait_until(deadline, all_came, check_room)) return queues;
    fail(rfTimeout,
         "no test pattern came from {} over UCX within {} s; check the firewall and the MTU, or "
         "choose devices with {} or UCX_NET_DEVICES",
         rank_list(missing), deadline.seconds(),
         rdma() ? "RINGFENCE_IB_HCA, RINGFENCE_IB_GID_INDEX" : "RINGFENCE_SOCKET_IFNAME");
  }

  void drain(const Deadline& deadline) override {
    work(true, nullptr);
    std::vector<int> missing;
    const bool done = wait_until(deadline, [&] {
      for (const Workers::Member& member : workers_.all()) {
        if (member.worker->ask_receipts())
          (member.thread ? member.thread->interrupt() : doorbell_.ring());
      }
      return (missing = peers_.awaited(Clock::now())).empty();
    });
    if (done) return;
    fail(rfTimeout, "{} didn't confirm this rank's last messages within {} s", rank_list(missing),
         deadline.seconds());
  }

  bool expose(uint64_t where, std::span<std::byte> memory, bool on_gpu) override {
    const Lock lock(mutex_);
    return workers_.expose(where, memory, on_gpu);
  }
  void expose_by_copies(uint64_t where, std::span<std::byte> memory) override {
    // Not under the lock: see `connect`.
    std::call_once(has_copier_, [&] { copier_ = std::make_shared<GpuCopier>(options_.device); });
    const Registration window(memory, copier_);
    const Lock lock(mutex_);
    workers_.expose(where, window);
  }
  [[nodiscard]] bool reaches_gpu() const override { return workers_.reaches_gpu(); }
  void withdraw(uint32_t window) override {
    const Lock lock(mutex_);
    workers_.withdraw(window);
  }
  void halt() override {
    const Lock lock(mutex_);
    halt_locked();
  }

  void expect_work() override {
    // Sequentially consistent, with `rest`: it sees the count, or this sees `resting_`.
    ++expected_;
    if (resting_.load() && resting_.exchange(false)) doorbell_.ring();
  }
  void expect_replays() override {
    replays_.store(true, std::memory_order_relaxed);
    doorbell_.ring();
  }

  bool progress(Receiver* receiver) override { return help(true, receiver); }
  void send() override { help(false, nullptr); }
  void leave() override {
    if (busy_.load(std::memory_order_relaxed)) hand_over();
  }
  void hand_over() override {
    helped_.store(false, std::memory_order_relaxed);
    doorbell_.ring();
  }

  [[nodiscard]] NetworkTraffic traffic() const override {
    const Lock lock(mutex_);
    NetworkTraffic total;
    for (const Workers::Member& member : workers_.all()) {
      const NetworkTraffic each = member.worker->traffic();
      total.bytes_into_slots += each.bytes_into_slots;
      total.bytes_into_buffers += each.bytes_into_buffers;
      total.reads_back += each.reads_back;
    }
    return total;
  }
  [[nodiscard]] size_t device_bytes() const override {
    const Lock lock(pool_mutex_);
    return pool_ ? pool_->device_bytes() : 0;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Sends its patterns once it is connected. Returns whether the peer's have come.
  bool test(const ConnectionMemory& memory, uint32_t bytes, uint32_t& queues) {
    const auto arrived = [&] {
      for (uint32_t queue = 0; queue < queues; ++queue) {
        if (cpu::poll(&flags_in(memory.control.data(), queue)->tested) == 0) return false;
      }
      return queues != 0;
    };
    if (arrived()) return true;
    const int peer = memory.connection.peer;
    const size_t streams = std::min<size_t>(peers_.streams(peer), layout_.pair_queues);
    for (; queues < streams; ++queues) {
      const uint64_t slots = locator::in_slots(size_t{queues} * kSlotsPerLink * layout_.slot_bytes);
      peers_.route(NetworkRequest::put(peer, queues, slots, slots, bytes,
                                       InboxLayout::flags_at(queues) + offsetof(Flags, tested), 1));
      doorbell_.ring();
    }
    return arrived();
  }

  /// Returns false at the deadline. `done` is asked under the lock.
  bool wait_until(const Deadline& deadline, const std::function<bool()>& done,
                  const std::function<void()>& on_delay = {}) {
    hand_over();
    for (;;) {
      Lock lock(mutex_);
      peers_.tend(Clock::now());
      if (changed_.wait_for(lock, Deadline::kPollInterval, done)) return true;
      lock.unlock();
      if (deadline.expired()) return false;
      if (on_delay) on_delay();
    }
  }

  void halt_locked() {
    peers_.close_all();
    for (const Workers::Member& member : workers_.all()) member.worker->halt();
    cpu::store_relaxed(&requests()->halted, 1U);  // pairs with the kernel's poll
  }

  /// Without the lock.
  void pass_on(const Worker::Events& events) {
    if (!events.losses.empty()) {
      const Lock lock(mutex_);
      for (const Worker::Events::Loss& loss : events.losses) peers_.lose(loss);
    }
    if (events.moved) changed_.notify_all();
    if (events.arrived) on_arrival_();
  }

  bool pop_requests() {
    uint32_t count = 0;
    uint32_t promised = 0;
    Clock::time_point hold_until;
    for (NetworkRequest request{}; count < RequestQueue::kEntries;) {
      if (!requests()->pop(request)) {
        if (promised == 0 || Clock::now() > hold_until) break;
        continue;
      }
      ++count;
      peers_.route(request);
      if ((request.word[1] & NetworkRequest::kPutFollows) != 0 && options_.device != kHost) {
        if (promised++ == 0) hold_until = Clock::now() + kHoldForPut;
      } else if (promised != 0 && request.kind() == NetworkRequest::Kind::Put) {
        --promised;
        hold_until = std::min(hold_until, Clock::now() + kHoldForOthers);
      }
    }
    return count != 0;
  }

  bool work(bool receives, Receiver* receiver) {
    Worker::Events events;
    Lock lock(mutex_);
    if (cpu::poll(&requests()->halt) != 0 && requests()->halted == 0) halt_locked();
    events.moved = pop_requests();
    bool busy = false;
    for (const Workers::Member& member : workers_.all()) {
      if (member.thread) continue;
      member.worker->progress(events, receives, receiver);
      busy |= member.worker->busy();
    }
    busy_.store(busy, std::memory_order_relaxed);
    lock.unlock();
    pass_on(events);
    return events.moved;
  }

  bool help(bool receives, Receiver* receiver) {
    helped_.store(true, std::memory_order_relaxed);
    return work(receives, receiver);
  }

  /// Returns whether it must be called again soon.
  bool introduce() {
    Lock lock(mutex_);
    const bool unrouted = peers_.introduce();
    if (!accepting_) {
      if (std::vector<int> callers = peers_.take_callers(); !callers.empty()) {
        if (acceptor_.joinable()) acceptor_.join();
        acceptor_ = start_thread("rf-acceptor", [this, callers] { accept(callers); });
        accepting_ = true;
      }
    }
    lock.unlock();
    pass_on({true, true, {}});  // a connection's slots have been agreed on
    return unrouted;
  }

  /// Opens this end of their connections, so that their sends needn't wait for its receives.
  void accept(std::vector<int> callers) try {
    const gpu::DeviceScope scope(options_.device);
    std::optional<gpu::CaptureRelaxed> relaxed;
    if (options_.device != kHost) relaxed.emplace();
    while (!callers.empty()) {
      for (const int peer : callers) connect(peer, false);
      const Lock lock(mutex_);
      callers = peers_.take_callers();
      accepting_ = !callers.empty();
    }
  } catch (...) {
    options_.on_failure(thread_failure());
  }

  void tend(Clock::time_point now) {
    if (const RdmaPort* port = workers_.failed_port()) {
      options_.on_failure({rfSystemError, text("RDMA port {} went down", port->name())});
    }
    const Lock lock(mutex_);
    peers_.tend(now);
  }

  /// Sleeps until the doorbell rings or `until`, or, if it `listens`, something arrives.
  void rest(Clock::time_point until, bool listens, uint32_t expected) {
    Poller poller;
    poller.watch(doorbell_.fd(), true);
    poller.wake_by(until);
    if (listens) {
      const Lock lock(mutex_);
      for (const Workers::Member& member : workers_.all()) {
        if (member.thread) continue;
        if (member.worker->has_submissions() || !member.worker->arm()) return;
        poller.watch(member.worker->fd(), true);
      }
    }
    resting_.store(true);
    if (expected_.load() == expected) poller.wait();
    resting_.store(false);
    if (poller.ready(doorbell_.fd())) doorbell_.clear();
  }

  /// How long it may sleep when nothing has moved for `idle`.
  [[nodiscard]] Clock::duration nap(Clock::duration idle, bool outstanding) const {
    if (options_.device != kHost &&
        idle < (outstanding && options_.cores > 1 ? kLongestSpin : kLinger)) {
      return {};
    }
    Clock::duration longest = kTendInterval;
    if (outstanding || replays_.load(std::memory_order_relaxed)) {
      longest = std::clamp<Clock::duration>(idle / 1000, kLeastNap, kLongestNap);
    }
    return busy_.load(std::memory_order_relaxed) ? std::min<Clock::duration>(longest, kBusyNap)
                                                 : longest;
  }

  void serve() {
    Clock::time_point active = Clock::now();
    Clock::time_point next_tending = active + kTendInterval;
    Clock::time_point next_introduction = Clock::time_point::max();
    uint32_t expected = 0;
    uint32_t ended = 0;
    while (!stopping_.load(std::memory_order_relaxed)) {
      const Clock::time_point now = Clock::now();
      // A Work's last requests may come into view after its end does, so that counts as activity.
      const std::pair works(expected_.load(), cpu::poll(&requests()->ended));
      if (works != std::pair(expected, ended)) active = now;
      std::tie(expected, ended) = works;
      if (introducing_.exchange(false, std::memory_order_relaxed) || now >= next_introduction) {
        next_introduction = introduce() ? now + kBusyNap : Clock::time_point::max();
      }
      if (now >= next_tending) {
        tend(now);
        next_tending = now + kTendInterval;
      }
      const Clock::time_point due = std::min(next_tending, next_introduction);
      if (helped_.exchange(false, std::memory_order_relaxed)) {
        rest(std::min(due, now + kStandBack), false, expected);
      } else if (work(true, nullptr)) {
        active = Clock::now();
      } else if (const Clock::duration time = nap(now - active, expected != ended);
                 time.count() != 0) {
        rest(std::min(due, now + time), true, expected);
      } else {
        std::this_thread::yield();
      }
    }
  }

  void run() {
    try {
      const gpu::DeviceScope scope(workers_.gpu_direct() ? options_.device : kHost);
      bind_thread_near(options_.seat.pci_address);
      ::prctl(PR_SET_TIMERSLACK, 1000UL);  // the default would double each nap
      serve();
    } catch (...) {
      options_.on_failure(thread_failure());
      halt();
    }
  }

  Mesh& mesh_;
  const NetworkOptions options_;

  InboxLayout layout_;
  std::function<void()> on_arrival_;
  std::shared_ptr<RequestQueue> requests_;
  Doorbell doorbell_;
  mutable std::mutex pool_mutex_;
  std::optional<ConnectionPool> pool_;
  std::unordered_map<int, const ConnectionMemory*> opened_;
  std::once_flag has_copier_;
  std::shared_ptr<GpuCopier> copier_;

  mutable std::mutex mutex_;  ///< guards these four, and popping
  std::condition_variable changed_;
  Workers workers_;
  Peers peers_;
  bool accepting_ = false;
  const bool from_addresses_ = !workers_.rdma() && !UcxOptions(options_.settings).always_rma;

  // Hints, which order nothing: the mutex guards all that they speak of.
  std::atomic<bool> stopping_{false};
  std::atomic<bool> introducing_{false};
  std::atomic<bool> helped_{false};  ///< since the proxy last looked
  std::atomic<bool> busy_{false};
  std::atomic<bool> replays_{false};
  std::atomic<bool> resting_{false};
  std::atomic<uint32_t> expected_{0};  ///< Works

  std::thread thread_;
  std::thread acceptor_;
};

}  // namespace

Network::Pointer Network::open(Mesh& mesh, NetworkOptions options, const Deadline& deadline) {
  return Pointer(new Proxy(mesh, std::move(options), deadline));
}

}  // namespace rf
