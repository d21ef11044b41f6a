// What an rfDevComm points to: a link to each rank, the tallies of signals, and the parts of
// windows. They lie in the rank's device's memory, from their first use until its end.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "executor/executor.hpp"

namespace rf {

/// Any thread may call any method. The rank's device is current.
class DeviceTables {
 public:
  DeviceTables(Links& links, Executor& executor, int rank, int ranks, int device)
      : links_(links), executor_(executor), rank_(rank), ranks_(ranks), device_(device) {}

  /// Throws if the communicator is too large for them.
  const rfDevComm& handle();
  /// The same, with that peer's link in place. It doesn't wait for the peer.
  const rfDevComm& connect(int peer);
  const rfDevComm& connect_all();
  /// After the inboxes have moved.
  void refresh_links();
  /// In a window's row.
  void set_part(uint32_t row, int peer, const ringfence::detail::Part& part);
  /// Calls and kernels that look it up from now on fail.
  void revoke_part(uint32_t row, int peer);
  /// Counts what has come from a peer on another node as taken.
  void forget_signals(int peer, uint32_t counter);

  [[nodiscard]] size_t device_bytes() const { return device_bytes_; }

 private:
  void allocate();
  [[nodiscard]] ringfence::detail::Link link_to(int peer) const;
  void upload_link(int peer);
  ringfence::detail::Part* part_at(uint32_t row, int peer);

  Links& links_;
  Executor& executor_;
  int rank_;
  int ranks_;
  int device_;

  std::mutex mutex_;
  std::shared_ptr<std::byte> memory_;
  std::atomic<size_t> device_bytes_{0};
  rfDevComm handle_{};
  ringfence::detail::Counter* own_counters_ = nullptr;  ///< for signals to this rank itself
  std::vector<bool> connected_;
};

}  // namespace rf
