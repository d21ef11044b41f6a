#include "executor/gpu/tombstones.hpp"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>

#include "bootstrap/process.hpp"

namespace rf {
namespace {

class Tombstones {
 public:
  Tombstones() = default;
  Tombstones(const Tombstones&) = delete;
  Tombstones& operator=(const Tombstones&) = delete;

  void add(Tombstone tombstone) {
    const std::scoped_lock lock(mutex_);
    all_.push_back(std::move(tombstone));
    if (!thread_.joinable()) thread_ = start_thread("rf-tombstones", [this] { watch(); });
    changed_.notify_all();
  }

  void sweep() {
    std::list<Tombstone> unused;  // freed without the lock
    const std::scoped_lock lock(mutex_);
    report();
    for (auto next = all_.begin(); next != all_.end();) {
      const auto each = next++;
      if (each->in_graphs.expired()) unused.splice(unused.end(), all_, each);
    }
  }

  /// At exit. The memory stays, since freeing it would wait for the GPU.
  void close() {
    std::unique_lock lock(mutex_);
    report();
    closed_ = true;
    changed_.notify_all();
    lock.unlock();
    if (thread_.joinable()) thread_.join();
  }

 private:
  /// Returns whether there may be more to report.
  bool report() {
    bool watched = false;
    for (Tombstone& each : all_) {
      if (!each.on_replay || closed_) continue;
      const bool gone = each.in_graphs.expired();
      if (__atomic_load_n(&each.status->reported, __ATOMIC_RELAXED) != 0) {
        std::exchange(each.on_replay, {})();
      } else {
        watched |= !gone;
      }
    }
    return watched;
  }

  void watch() {
    std::unique_lock lock(mutex_);
    while (!closed_) {
      if (report()) {
        changed_.wait_for(lock, std::chrono::milliseconds(250));
      } else {
        changed_.wait(lock);
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Tombstone> all_;
  bool closed_ = false;
  std::thread thread_;
};

/// Made after the GPU runtime has started, so it closes before that unmaps the statuses.
Tombstones& tombstones() {
  struct Owner {
    uint32_t generation = fork_generation();
    Tombstones* all = new Tombstones;
    ~Owner() {
      if (generation == fork_generation()) all->close();
    }
  };
  static const Owner owner;
  return *owner.all;
}

}  // namespace

void add_tombstone(Tombstone tombstone) { tombstones().add(std::move(tombstone)); }

void sweep_tombstones() { tombstones().sweep(); }

}  // namespace rf
