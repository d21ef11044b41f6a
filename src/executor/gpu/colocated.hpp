// The ranks of a communicator that share a GPU inside one process. Their streams may share a
// hardware queue, where a kernel would wait for a peer's that is stuck behind it. So their
// collectives are launched as one kernel, by whichever rank calls last.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "executor/gpu/executor.hpp"
#include "executor/gpu/local_send_recv.hpp"

namespace rf {

class ColocatedRanks {
 public:
  /// All members get the same one. Their device is current.
  static std::shared_ptr<ColocatedRanks> find(uint64_t communicator, int device,
                                              std::span<const int> ranks);
  explicit ColocatedRanks(std::span<const int> ranks);

  [[nodiscard]] size_t size() const { return members_.size(); }
  [[nodiscard]] bool has(int rank) const { return members_.contains(rank); }
  LocalSendRecv& local_send_recv() { return local_send_recv_; }

  /// Hands in Works that follow what `stream` holds. `leave` must follow, whatever happens.
  void submit(GpuExecutor& member, std::span<const kernels::Work> works, gpu::StreamRef stream);
  /// Waits until they are launched. Throws if the rank is stopped, or the deadline passes.
  void await(int rank, const Deadline& deadline);
  /// Puts those that are launched into the stream, and takes back the rest.
  void leave(int rank, gpu::StreamRef stream);

 private:
  struct Member {
    GpuExecutor* executor = nullptr;
    std::vector<kernels::Work> works;
  };
  void launch_what_all_have();

  std::mutex mutex_;
  std::condition_variable launched_;
  std::map<int, Member> members_;
  gpu::Stream stream_ = gpu::make_stream();
  gpu::Event over_ = gpu::make_event();
  LocalSendRecv local_send_recv_;
};

}  // namespace rf
