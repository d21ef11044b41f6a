#include "bootstrap/detached.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "base/deadline.hpp"
#include "bootstrap/process.hpp"

namespace rf {
namespace {

constexpr double kLongestExitSeconds = 5;

std::atomic<int> detached_threads{0};
std::atomic<bool> exit_waits{false};

void await_detached_threads() {
  static const auto& deadline = *new Deadline(kLongestExitSeconds);  // one for all handlers
  exit_waits = true;
  while (detached_threads > 0 && !deadline.expired()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  exit_waits = false;
}

}  // namespace

void start_detached(const char* name, std::function<void()> body) {
  [[maybe_unused]] static const int forks =
      ::pthread_atfork(nullptr, nullptr, [] { detached_threads = 0; });
  // Each time: the latest handler runs first, and the runtime may have started since the last.
  static_cast<void>(std::atexit(await_detached_threads));
  ++detached_threads;
  try {
    start_thread(name, [body = std::move(body)]() mutable {
      std::exchange(body, nullptr)();
      --detached_threads;
    }).detach();
  } catch (...) {
    --detached_threads;
    throw;
  }
}

void check_not_exiting() {
  if (exit_waits) fail(rfAborted, "the process is exiting");
}

}  // namespace rf
