// A rank's UCX workers: one for each of its RDMA ports or, without those, some for each interface
// that leads to a peer. The caller serializes all calls.
#pragma once

#include <map>
#include <memory>

#include "topology/rdma_ports.hpp"
#include "transport/network/ucx_thread.hpp"
#include "transport/network/worker_thread.hpp"

namespace rf {

class Workers {
 public:
  struct Member {
    std::unique_ptr<Worker> worker;
    std::unique_ptr<WorkerThread> thread;  ///< null if the proxy drives it
  };

  /// Collective: ranks use RDMA only if all of them can. `options` outlives it.
  Workers(Mesh& mesh, const NetworkOptions& options, const Deadline& deadline,
          WorkerThread::Report report);

  [[nodiscard]] bool rdma() const { return !ports_.empty(); }
  [[nodiscard]] bool gpu_direct() const { return gpu_direct_; }
  /// Whether RDMA may use the GPU's ordinary memory.
  [[nodiscard]] bool reaches_gpu() const {
    return gpu_direct_ && gpu::device_info(options_.device).fences_reach_cache;
  }
  /// The most that any rank spreads a call over.
  [[nodiscard]] uint32_t streams() const { return streams_; }
  /// A port in use that is no longer active, or null.
  [[nodiscard]] const RdmaPort* failed_port() const;

  /// Those for a peer, and in `how` their devices. Empty while the mesh has no route to it.
  std::vector<Member*> towards(int peer, bool favoured, std::string& how);
  [[nodiscard]] const std::deque<Member>& all() const { return members_; }
  /// Before its owner ends.
  void stop_threads() {
    for (Member& member : members_) member.thread.reset();
  }

  /// False if the network cannot use that memory.
  bool expose(uint64_t where, std::span<std::byte> memory, bool on_gpu);
  /// One that needs no adapter.
  void expose(uint64_t where, const Registration& window);
  void withdraw(uint32_t window);

 private:
  struct Exposed {
    uint64_t where;
    Registration window;
  };

  /// Returns why there are none, if the machine has an active port.
  std::string open_ports();
  void agree(const std::optional<Error>& failure, std::string why_not, const Deadline& deadline);
  void try_gpu_direct();
  Member& add(const UcxOptions& options, bool with_thread);

  Mesh& mesh_;
  const NetworkOptions& options_;
  WorkerThread::Report report_;
  UcxThread ucx_thread_;
  std::vector<RdmaPort> ports_;
  bool gpu_direct_ = false;
  uint32_t streams_ = 1;
  std::deque<Member> members_;
  std::map<std::array<uint8_t, 16>, std::string> interfaces_;  ///< by route
  std::map<std::string, std::vector<Member*>> by_interface_;
  std::map<uint32_t, Exposed> windows_;  ///< for TCP workers that are yet to be made
};

}  // namespace rf
