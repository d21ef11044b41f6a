// Drives one TCP worker. The kernel's copies bound a TCP stream, so more streams need more cores.
#pragma once

#include <functional>
#include <thread>

#include "bootstrap/poller.hpp"
#include "transport/network/network.hpp"
#include "transport/network/worker.hpp"

namespace rf {

class WorkerThread {
 public:
  using Report = std::function<void(const Worker::Events&)>;
  WorkerThread(Worker& worker, const NetworkOptions& options, Report report);
  WorkerThread(const WorkerThread&) = delete;
  WorkerThread& operator=(const WorkerThread&) = delete;
  ~WorkerThread();

  /// After Worker::submit.
  void wake() {
    if (resting_.load() && resting_.exchange(false)) doorbell_.ring();
  }
  void interrupt() const { doorbell_.ring(); }

 private:
  void serve(const Report& report);

  Worker& worker_;
  Doorbell doorbell_;
  /// Sequentially consistent, with Worker::has_submissions: one side sees the other's store.
  std::atomic<bool> resting_{false};
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace rf
