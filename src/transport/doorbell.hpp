// Lets a CPU rank sleep until a peer has written to one of its inboxes. It lies in shared memory.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>

namespace rf {

/// It orders no data. A ring can be missed, and a GPU never rings, so every sleep is short.
class SharedDoorbell {
 public:
  /// The owner arms the doorbell, looks at its inboxes once more, and only then sleeps.
  void arm() { armed_.exchange(1); }

  void sleep(std::chrono::nanoseconds longest) {
    const timespec limit{0, longest.count()};
    ::syscall(SYS_futex, &armed_, FUTEX_WAIT, 1, &limit);
  }

  /// With `surely`, pairs with `arm` so that the ring isn't missed; that costs a locked
  /// instruction.
  void ring(bool surely) {
    if (!surely && armed_.load(std::memory_order_relaxed) == 0) return;
    if (armed_.exchange(0) != 0) ::syscall(SYS_futex, &armed_, FUTEX_WAKE, 1);
  }

 private:
  std::atomic<uint32_t> armed_{0};
};

}  // namespace rf
