// Sends and receives between the ranks of a crew. Unlike a collective, they give no moment at which
// all have called. So the two ends meet on the host and become a copy, and no kernel waits.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "executor/gpu/executor.hpp"

namespace rf {

inline constexpr const char* kInACrew =
    "on the same GPU in this process; one thread that drives several ranks must put their calls in "
    "a group";

/// The crew's device is current in every call.
class Post {
 public:
  /// Hands in a lane whose buffers are ready after what `stream` holds. `await` must follow.
  void submit(int rank, const Lane& lane, gpu::StreamRef stream);
  /// Waits until each of the member's transfers has met its other end, and puts the copies into the
  /// stream. Throws if one doesn't match, the rank is stopped, or patience runs out; the rest are
  /// then withdrawn.
  void await(GpuExecutor& member, gpu::StreamRef stream, const Patience& patience);
  /// Takes back the rank's transfers that are still waiting, in place of `await`.
  void withdraw(int rank);

 private:
  using Route = std::pair<int, int>;  ///< from, to
  struct Member {
    gpu::Event ready = gpu::make_event();
    std::optional<Error> mismatch;
  };

  void deliver(const Route& route, const Transfer& send, const Transfer& receive);
  /// One of the rank's transfers that hasn't met its other end, or null.
  [[nodiscard]] const Transfer* find_waiting(int rank) const;
  void drop_waiting(int rank);

  std::mutex mutex_;
  std::condition_variable delivered_;
  std::map<int, Member> members_;
  std::map<Route, std::deque<Transfer>> waiting_;  ///< sends or receives, never both, never none
  gpu::Stream stream_ = gpu::make_stream();
  gpu::Event copied_ = gpu::make_event();
};

}  // namespace rf
