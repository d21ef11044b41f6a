// A rank's registered buffers, and the allocations that it has shared with its peers as windows.
// Sharing only ever makes calls faster: a buffer that some peer hasn't mapped goes through slots.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "comm/health.hpp"
#include "comm/mapper.hpp"
#include "tracker/allocations.hpp"

namespace rf {

/// How peers can get at this rank's buffers. The same on every rank.
enum class Sharing : uint8_t {
  None,
  Addresses,  ///< all ranks are in one process
  Windows,
};

/// Any thread may call any method.
class Windows {
 public:
  static constexpr size_t kMaxRegistrations = size_t{1} << 20;

  /// `one_gpu`: all ranks share it, so each reaches whatever another does.
  Windows(Mesh& mesh, const Links& links, Executor& executor, Health& health, int device,
          Sharing sharing, bool one_gpu, double timeout_seconds);
  Windows(const Windows&) = delete;
  Windows& operator=(const Windows&) = delete;
  ~Windows();

  /// Returns a handle, which is never 0.
  uintptr_t add_registration(const CheckedSpan& buffer);
  void remove_registration(uintptr_t handle);
  void share(std::span<const AllocationPtr> allocations);
  void withdraw(const Allocation& allocation);

  /// Throws if the buffer starts inside a registered one, and ends outside it.
  void check_bounds(const char* argument, const CheckedSpan& buffer) const {
    if (any_registered_.load(std::memory_order_relaxed)) check_registered(argument, buffer);
  }
  /// Fills in the job's locators if peers can use all its buffers zero-copy.
  void offer(Job& job) const;

 private:
  struct Shared {
    uint64_t allocation_id = 0;
    size_t bytes = 0;
    uint32_t window = 0;
    uint64_t serial = 0;
    size_t users = 1;  ///< registrations, and rfMemAlloc
    size_t unanswered = 0;
    bool refused = false;
  };
  struct Registration {
    uintptr_t handle;
    size_t bytes;
    uint64_t allocation_id;
    std::byte* shared_base;  ///< null unless it holds a window open
  };
  using Lock = std::unique_lock<std::mutex>;

  bool open(std::byte* base, size_t bytes, uint64_t allocation_id, int fd);
  void close(std::byte* base, uint64_t allocation_id, bool whatever_uses_it, Lock& lock);
  void check_registered(const char* argument, const CheckedSpan& buffer) const;
  void tell_peers(const WindowMessage& body, int fd);
  void await_answers(Lock& lock, Clock::duration longest);
  void hear(Message message);
  [[nodiscard]] uint64_t locate(const CheckedSpan& buffer) const;

  Mesh& mesh_;
  const Links& links_;
  Executor& executor_;
  Health& health_;
  int device_;
  Sharing sharing_;
  bool one_gpu_;
  double timeout_seconds_;
  Mapper mapper_;

  // Calls skip the lock while these are false. A registration that they race with may be missed.
  std::atomic<bool> any_registered_{false};
  std::atomic<bool> any_shared_{false};

  mutable std::mutex mutex_;
  std::condition_variable answered_;
  std::multimap<std::byte*, Registration> registrations_;
  std::map<uintptr_t, std::byte*> handles_;
  size_t longest_registration_ = 0;
  std::map<std::byte*, Shared> shared_;
  std::vector<uint32_t> free_windows_;
  std::map<uint64_t, std::set<int>> unanswered_;  ///< by serial
  uint64_t last_serial_ = 0;
  uint32_t epoch_ = 0;
};

}  // namespace rf
