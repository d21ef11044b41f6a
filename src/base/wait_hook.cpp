#include "base/wait_hook.hpp"

#include "base/deadline.hpp"

namespace rf {
namespace {

struct WaitHook {
  rfWaitFn function = nullptr;
  void* context = nullptr;
  Clock::time_point due{};
};
thread_local WaitHook wait_hook;

}  // namespace

void set_wait_hook(rfWaitFn hook, void* context) {
  wait_hook.function = hook;
  wait_hook.context = context;
}

void poll_wait_hook() {
  if (wait_hook.function == nullptr) return;
  const Clock::time_point now = Clock::now();
  if (now < wait_hook.due) return;
  wait_hook.due = now + Deadline::kPollInterval;
  wait_hook.function(wait_hook.context);
}

}  // namespace rf
