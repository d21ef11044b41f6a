// For what a message asks and the mesh's thread must not do, since a GPU runtime may make it wait.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "base/error.hpp"

namespace rf {

/// Runs tasks in order, on a thread that starts with the first. Its end drops those not yet begun.
class TaskThread {
 public:
  /// `on_failure` gets what a task throws, or why the thread cannot start.
  TaskThread(const char* name, std::function<void(const Error&)> on_failure)
      : name_(name), on_failure_(std::move(on_failure)) {}
  TaskThread(const TaskThread&) = delete;
  TaskThread& operator=(const TaskThread&) = delete;
  ~TaskThread();

  /// Doesn't block.
  void post(std::function<void()> task);

 private:
  void serve();

  const char* name_;
  std::function<void(const Error&)> on_failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace rf
