#include "bootstrap/rendezvous.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "base/log.hpp"
#include "bootstrap/meeting.hpp"
#include "bootstrap/mesh.hpp"

namespace rf {
namespace {

class Server {
 public:
  explicit Server(Listener listener)
      : name_(listener.endpoint().name),
        doorbell_(std::make_unique<Doorbell>()),
        meeting_(std::make_unique<Meeting>(std::move(listener))),
        thread_(start_thread("rf-rendezvous", [this] { run(); })) {}
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { stop(); }

  [[nodiscard]] uint64_t name() const { return name_; }
  [[nodiscard]] bool used() const { return used_.load(std::memory_order_relaxed); }

  bool ends_within(Clock::duration time) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, time, [&] { return !doorbell_; });
  }

  void excuse(const Claim& claim, const Error& error) {
    const std::scoped_lock lock(mutex_);
    excuses_.emplace_back(claim, error);
    if (doorbell_) doorbell_->ring();
  }

  void stop() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
      if (doorbell_) doorbell_->ring();
    }
    const std::scoped_lock lock(join_mutex_);
    if (thread_.joinable()) thread_.join();
  }

 private:
  /// Returns false once it must stop.
  bool take_orders() {
    doorbell_->clear();
    const std::scoped_lock lock(mutex_);
    for (const auto& [claim, error] : std::exchange(excuses_, {})) meeting_->excuse(claim, error);
    return !stopping_;
  }

  void serve() {
    for (bool going = true; going && !meeting_->over();) {
      Poller poller;
      poller.watch(doorbell_->fd(), true);
      meeting_->watch(poller);
      poller.wait();
      if (poller.ready(doorbell_->fd())) going = take_orders();
      meeting_->serve(poller);
      used_.store(meeting_->used(), std::memory_order_relaxed);
    }
    meeting_->fail({rfRemoteError, "the process that made the unique id gave up or exited"});
  }

  void run() {
    try {
      try {
        serve();
      } catch (...) {
        meeting_->fail({rfSystemError, text("in the process that made the unique id, {}",
                                            thread_failure().what())});
        serve();  // to tell the ranks that are yet to come
      }
    } catch (...) {
      // Closing the sockets fails the ranks.
      log(rfLogWarn, "a rendezvous failed: {}", current_error().what());
    }
    meeting_.reset();
    const std::scoped_lock lock(mutex_);
    doorbell_.reset();
    changed_.notify_all();
  }

  uint64_t name_;
  std::atomic<bool> used_{false};  ///< orders nothing, so it is relaxed
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::pair<Claim, Error>> excuses_;
  bool stopping_ = false;
  std::unique_ptr<Doorbell> doorbell_;  ///< null once the thread is done
  std::unique_ptr<Meeting> meeting_;
  std::mutex join_mutex_;
  std::thread thread_;
};

struct Servers {
  uint32_t generation = fork_generation();
  std::mutex mutex;
  std::vector<std::shared_ptr<Server>> list;  ///< oldest first
  Servers* inherited = nullptr;               ///< the parent's, whose threads aren't here
};

// Its exchange pairs with the loads of other threads, which then see a whole Servers.
std::atomic<Servers*> current_servers{nullptr};

Servers& servers() {
  Servers* known = current_servers.load(std::memory_order_acquire);
  while (known == nullptr || known->generation != fork_generation()) {
    auto fresh = std::make_unique<Servers>();
    fresh->inherited = known;
    if (current_servers.compare_exchange_strong(known, fresh.get(), std::memory_order_acq_rel)) {
      return *fresh.release();
    }
  }
  return *known;
}

/// No thread may outlive the library's code, which dlclose can unmap.
[[gnu::destructor]] void stop_servers() {
  if (current_servers.load(std::memory_order_acquire) == nullptr) return;
  Servers& all = servers();
  const std::scoped_lock lock(all.mutex);
  all.list.clear();
}

/// Null unless this process serves it.
std::shared_ptr<Server> find_server(const Endpoint& endpoint) {
  Servers& all = servers();
  const std::scoped_lock lock(all.mutex);
  const auto found = std::ranges::find(all.list, endpoint.name, &Server::name);
  return found == all.list.end() ? nullptr : *found;
}

void start_server(Listener listener) {
  Servers& all = servers();
  const std::scoped_lock lock(all.mutex);
  std::erase_if(all.list, [](const auto& server) { return server->ends_within({}); });
  const auto unused = [](const auto& server) { return !server->used(); };
  if (static_cast<size_t>(std::ranges::count_if(all.list, unused)) >= kMaxUnusedIds) {
    log(rfLogInfo, "this process has {} unused unique ids, so the oldest expires", kMaxUnusedIds);
    const auto oldest = std::ranges::find_if(all.list, unused);
    if (oldest != all.list.end()) all.list.erase(oldest);
  }
  all.list.push_back(std::make_shared<Server>(std::move(listener)));
}

}  // namespace

rfUniqueId make_unique_id(const std::string& interfaces) {
  Listener listener(interfaces);
  const rfUniqueId id = write_unique_id(listener.endpoint());
  start_server(std::move(listener));
  return id;
}

void serve_if_named(const Endpoint& endpoint, int rank) {
  if (endpoint.is_named() && rank == 0) start_server(Listener(endpoint));
}

void finish_rendezvous(const Endpoint& endpoint, const std::function<bool()>& hurry,
                       Clock::time_point leave_at) {
  const std::shared_ptr<Server> server = find_server(endpoint);
  if (!server) return;
  while (!server->ends_within(Deadline::kPollInterval) && !hurry()) {
    if (Clock::now() >= leave_at) return;
  }
  server->stop();
  Servers& all = servers();
  const std::scoped_lock lock(all.mutex);
  std::erase(all.list, server);
}

bool excuse_at_own_rendezvous(const Endpoint& endpoint, const Claim& claim, const Error& error) {
  const std::shared_ptr<Server> server = find_server(endpoint);
  if (server) server->excuse(claim, error);
  return server != nullptr;
}

}  // namespace rf
