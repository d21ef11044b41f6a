// Sends and receives between colocated ranks. Unlike a collective, they give no moment at which
// all have called. So the two ends meet on the host and become a copy, and no kernel waits.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "executor/gpu/executor.hpp"

namespace rf {

/// The ranks' device is current in every call.
class LocalSendRecv {
 public:
  explicit LocalSendRecv(std::span<const int> ranks);

  /// Hands in a peer queue whose buffers are ready after what `stream` holds. `leave` must follow,
  /// whatever happens.
  void submit(GpuExecutor& member, const Transfers& peer_queue, gpu::StreamRef stream);
  /// Waits until each of the rank's transfers has met its other end. Throws if one doesn't match,
  /// the rank is stopped, or the deadline passes.
  void await(int rank, const Deadline& deadline);
  /// Puts the rank's copies into the stream, and takes back the transfers that are still waiting.
  void leave(int rank, gpu::StreamRef stream);

 private:
  using Route = std::pair<int, int>;  ///< from, to
  /// Carries the copies between two ranks. Those of another pair must not queue behind them: a rank
  /// that is not colocated may be waiting for the later copy, and holding up the earlier.
  struct Courier {
    gpu::Stream stream = gpu::make_stream();
    gpu::Event copied = gpu::make_event();
  };
  struct Member {
    size_t index = 0;
    GpuExecutor* executor = nullptr;
    gpu::Event ready = gpu::make_event();
    std::set<const Courier*> couriers;  ///< that have had its copies since it last left
    std::optional<Error> mismatch;
  };

  void deliver(const Route& route, const Transfer& send, const Transfer& receive);
  /// One of the rank's transfers that hasn't met its other end, or null.
  [[nodiscard]] const Transfer* find_waiting(int rank) const;

  std::mutex mutex_;
  std::condition_variable delivered_;
  std::map<int, Member> members_;
  std::vector<Courier> couriers_;
  std::map<Route, std::deque<Transfer>> waiting_;  ///< sends or receives, never both, never none
};

}  // namespace rf
