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

  void stop() {
    {
      const std::scoped_lock lock(mutex_);
      if (doorbell_) doorbell_->ring();
    }
    const std::scoped_lock lock(join_mutex_);
    if (thread_.joinable()) thread_.join();
  }

 private:
  void run() {
    try {
      for (bool stopping = false; !stopping && !meeting_->over();) {
        Poller poller;
        poller.watch(doorbell_->fd(), true);
        meeting_->watch(poller);
        poller.wait();
        meeting_->serve(poller);
        used_.store(meeting_->used(), std::memory_order_relaxed);
        stopping = poller.ready(doorbell_->fd());
      }
      meeting_->fail({rfRemoteError, "the process that made the unique id gave up or exited"});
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

}  // namespace

rfUniqueId make_unique_id(const std::string& interfaces) {
  Listener listener(interfaces);
  const rfUniqueId id = write_unique_id(listener.endpoint());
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
  return id;
}

void finish_rendezvous(const Endpoint& endpoint, const std::function<bool()>& hurry) {
  Servers& all = servers();
  std::unique_lock lock(all.mutex);
  const auto found = std::ranges::find(all.list, endpoint.name, &Server::name);
  if (found == all.list.end()) return;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it must outlive the lock
  const std::shared_ptr<Server> server = *found;
  lock.unlock();
  while (!server->ends_within(Deadline::kPollInterval) && !hurry()) {
  }
  server->stop();
  lock.lock();
  std::erase(all.list, server);
}

}  // namespace rf
