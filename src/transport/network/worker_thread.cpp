#include "transport/network/worker_thread.hpp"

#include "bootstrap/process.hpp"

namespace rf {

WorkerThread::WorkerThread(Worker& worker, const NetworkOptions& options, Report report)
    : worker_(worker), thread_(start_thread("rf-tcp", [this, &options, to = std::move(report)] {
        try {
          bind_thread_near(options.seat.pci_address);
          serve(to);
        } catch (...) {
          options.on_failure(thread_failure());
        }
      })) {}

WorkerThread::~WorkerThread() {
  stopping_ = true;
  doorbell_.ring();
  thread_.join();
}

void WorkerThread::serve(const Report& report) {
  constexpr std::chrono::milliseconds kLinger{2};
  for (Clock::time_point active; !stopping_;) {
    Worker::Events events;
    worker_.progress(events);
    if (events.moved || !events.losses.empty()) report(events);
    if (events.moved) {
      active = Clock::now();
    } else if (Clock::now() - active < kLinger) {
      std::this_thread::yield();
    } else if (worker_.arm()) {
      Poller poller;
      poller.watch(doorbell_.fd(), true);
      poller.watch(worker_.fd(), true);
      if (worker_.busy()) poller.wake_by(Clock::now() + kLinger);
      resting_ = true;
      if (!worker_.has_submissions()) poller.wait();
      resting_ = false;
      if (poller.ready(doorbell_.fd())) doorbell_.clear();
    }
  }
}

}  // namespace rf
