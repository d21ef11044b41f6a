// A rank's registered buffers, and the allocations that it has opened as windows: for its node's
// ranks to map, and for the network. A window only ever makes calls faster, so nothing here waits
// for a peer: a buffer that one hasn't mapped yet goes through slots.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "comm/health.hpp"
#include "comm/mapper.hpp"
#include "tracker/allocations.hpp"

namespace rf {

/// How the ranks of a node get at each other's buffers. The same on all of them.
enum class Sharing : uint8_t {
  None,
  Addresses,  ///< they are all in one process
  Windows,
};

/// Any thread may call any method.
class Windows {
 public:
  static constexpr size_t kMaxRegistrations = size_t{1} << 20;
  /// A window's number, and its latest generation.
  struct Name {
    uint32_t window;
    uint32_t generation;
  };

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
  /// Fills in the job's locators if this node's ranks may come to reach all its buffers.
  void offer(Job& job) const;
  /// The locator by which the network reaches the buffer, or locator::kStaged.
  [[nodiscard]] uint64_t exposed(const CheckedSpan& buffer) const {
    return network_ == nullptr ? locator::kStaged : find_exposed(buffer);
  }
  /// Whether some peer has yet to answer about a window.
  [[nodiscard]] bool pending() const;

  /// Whether this rank's calls so far are over. False at the deadline, or if a failed one is held.
  [[nodiscard]] bool await_calls() const;
  /// For a symmetric window on the network. Throws if none is free.
  Name take_name();
  void give_back(const Name& name);

 private:
  struct Shared {
    uint64_t allocation_id = 0;
    size_t bytes = 0;
    Name name{};
    size_t users = 1;  ///< registrations, and rfMemAlloc
    bool for_node = false;
    bool for_network = false;
    std::set<int> unanswered;
  };
  struct Registration {
    uintptr_t handle;
    size_t bytes;
    uint64_t allocation_id;
    std::byte* shared_base;  ///< null unless it holds a window open
  };
  using Lock = std::unique_lock<std::mutex>;

  bool open(const PointerInfo& allocation, int fd);
  bool tell_node(const PointerInfo& allocation, const Name& name, int fd);
  void close(std::byte* base, uint64_t allocation_id, bool whatever_uses_it, Lock& lock);
  void check_registered(const char* argument, const CheckedSpan& buffer) const;
  void tell_peers(const WindowMessage& body, int fd);
  void hear_answer(int peer, const WindowMessage& answer);
  [[nodiscard]] uint64_t find_exposed(const CheckedSpan& buffer) const;
  /// With the lock held.
  void free_name(const Name& name);
  [[nodiscard]] uint64_t in_window(const CheckedSpan& buffer, bool Shared::* use) const;
  [[nodiscard]] uint64_t locate(const CheckedSpan& buffer) const;

  Mesh& mesh_;
  const Links& links_;
  Network* network_;
  Executor& executor_;
  Health& health_;
  int device_;
  Sharing sharing_;
  bool one_gpu_;
  double timeout_seconds_;

  // Calls skip the lock while these are false. A registration that they race with may be missed.
  std::atomic<bool> any_registered_{false};
  std::atomic<bool> any_shared_{false};

  mutable std::mutex mutex_;

  std::multimap<std::byte*, Registration> registrations_;
  std::map<uintptr_t, std::byte*> handles_;
  size_t longest_registration_ = 0;
  std::map<std::byte*, Shared> shared_;
  std::deque<Name> free_names_;
  bool warned_of_ipc_ = false;

  Mapper mapper_;  // last, since its thread uses the rest
};

}  // namespace rf
