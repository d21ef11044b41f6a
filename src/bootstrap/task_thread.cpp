#include "bootstrap/task_thread.hpp"

#include "bootstrap/process.hpp"

namespace rf {

TaskThread::~TaskThread() {
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void TaskThread::post(std::function<void()> task) try {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  if (!thread_.joinable()) thread_ = start_thread(name_, [this] { serve(); });
  changed_.notify_all();
} catch (...) {
  on_failure_(current_error());  // thrown on, it would count against the message's sender
}

void TaskThread::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || !tasks_.empty(); });
    if (closed_) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    try {
      task();
    } catch (...) {
      on_failure_(thread_failure());
    }
  }
}

}  // namespace rf
