#include "transport/network/ucx_thread.hpp"

#include <unistd.h>

#include <csignal>
#include <future>

#include "bootstrap/process.hpp"

namespace rf {
namespace {

/// It takes three. The rest are for what other threads open meanwhile.
constexpr size_t kThreadDescriptors = 8;
constexpr std::chrono::seconds kLongestExit{1};

/// An idle thread, whose stack and place under `ulimit -u` pass to the next one that starts.
class Placeholder {
 public:
  Placeholder()
      : thread_(start_thread("ucx-async", [this, told = leave_.get_future().share()] {
          id_ = ::gettid();
          told.wait();
        })) {}
  Placeholder(const Placeholder&) = delete;
  Placeholder& operator=(const Placeholder&) = delete;
  ~Placeholder() {
    leave_.set_value();
    thread_.join();
    // The kernel counts it for a moment longer.
    const Clock::time_point end = Clock::now() + kLongestExit;
    while (::tgkill(::getpid(), id_, 0) == 0 && Clock::now() < end) std::this_thread::yield();
  }

 private:
  pid_t id_ = 0;
  std::promise<void> leave_;
  std::thread thread_;
};

}  // namespace

UcxThread::UcxThread(const std::function<void()>& barrier) {
  const UcxCall call;
  {
    const Placeholder placeholder;
    barrier();
    require_room_for_ucx(0, kThreadDescriptors);
  }
  const SignalsBlocked inherited_by_the_thread;
  check_ucx(ucx().ucs_async_set_event_handler(
                UCS_ASYNC_MODE_THREAD_SPINLOCK, watched_.fd(), UCS_EVENT_SET_EVREAD,
                [](int, ucs_event_set_types_t, void*) {}, nullptr, nullptr),
            "start its thread");
}

UcxThread::~UcxThread() {
  const UcxCall call;
  ucx().ucs_async_remove_handler(watched_.fd(), 1);
}

}  // namespace rf
