// The ranks of a communicator that share a GPU inside one process. Their streams may share a
// hardware queue, where a kernel would wait for a peer's that is stuck behind it. So their
// collectives are launched as one kernel, by whichever rank calls last.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "executor/gpu/executor.hpp"
#include "executor/gpu/post.hpp"

namespace rf {

/// Launches `each` Works for each of `rows` ranks; `works` holds them row by row.
void launch_works(std::span<const kernels::Work> works, size_t rows, gpu::StreamRef stream);

class Crew {
 public:
  /// All members get the same one. Their device is current.
  static std::shared_ptr<Crew> find(uint64_t communicator, int device, std::span<const int> ranks);
  explicit Crew(std::span<const int> ranks);

  [[nodiscard]] size_t size() const { return members_.size(); }
  [[nodiscard]] bool has(int rank) const { return members_.contains(rank); }
  Post& post() { return post_; }

  /// Hands in Works that follow what `stream` holds. `await` must come next.
  void submit(GpuExecutor& member, std::span<const kernels::Work> works, gpu::StreamRef stream);
  /// Waits until they are launched, and puts them into the stream. Throws if the rank is stopped,
  /// or patience runs out; they are then withdrawn.
  void await(GpuExecutor& member, gpu::StreamRef stream, const Patience& patience);

 private:
  struct Member {
    GpuExecutor* executor = nullptr;
    std::deque<kernels::Work> works;
  };
  void launch_what_all_have();

  std::mutex mutex_;
  std::condition_variable launched_;
  std::map<int, Member> members_;
  gpu::Stream stream_ = gpu::make_stream();
  gpu::Event over_ = gpu::make_event();
  Post post_;
};

}  // namespace rf
