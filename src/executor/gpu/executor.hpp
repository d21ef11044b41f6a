// A GPU rank's memory on its device, and how its calls become Works.
#pragma once

#include <memory>

#include "executor/executor.hpp"
#include "executor/gpu/ordering.hpp"
#include "executor/gpu/pools.hpp"

namespace rf {

class ColocatedRanks;

class GpuExecutor final : public Executor {
 public:
  /// Loads the kernels on the current device, and returns how many blocks run on it at once.
  static int load_kernels();

  GpuExecutor(const ExecutorSetup& setup, std::shared_ptr<ColocatedRanks> colocated);

  void check_stream(const void* /*stream*/) const override {}
  [[nodiscard]] uint64_t least_zero_copy_bytes() const override { return 1; }
  [[nodiscard]] size_t device_bytes() const override { return state_bytes_ + pool_.device_bytes(); }
  [[nodiscard]] int blocks() const override {
    return static_cast<int>(setup_.sizing.layout.channels);
  }
  PathCounts paths() override;

  Status& status() override { return *reinterpret_cast<Status*>(status_.get()); }
  void describe(rfDevComm& comm) override;
  void upload(void* to, const void* from, size_t bytes) override;
  void set_peer_window(uint32_t link, uint32_t window, const Window& mapped) override;
  void set_own_window(uint32_t window, uint32_t its_state) override;
  bool quiesce(const Deadline& deadline) override;
  bool idle() override;
  void poison(const Job& job) override;
  void close() override;
  void reopen() override;
  [[nodiscard]] bool graphs_have_connections() const override {
    return captured_send_recv_ && ordering_.in_graphs().use_count() > 1;
  }
  void retire(const std::shared_ptr<void>& outputs,
              const std::function<void()>& on_replay) override;

  /// After Ordering::before. `capture` is the capture_id of the job's stream.
  kernels::Work plan(const Job& job, uint64_t capture);
  /// After that, for a job that is a stage.
  void launch_stage(const Job& job, const kernels::Work& work);
  /// After that, for a job that may be fused with those next to it.
  void plan_fusion(const Job& job, uint64_t capture, kernels::Work& work);

  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] int rank() const { return setup_.rank; }
  [[nodiscard]] uint32_t ranks() const { return setup_.placement.ranks; }
  [[nodiscard]] const Sizing& sizing() const { return setup_.sizing; }
  [[nodiscard]] bool spans_nodes() const { return setup_.links.network() != nullptr; }
  [[nodiscard]] double timeout_seconds() const { return setup_.timeout_seconds; }
  [[nodiscard]] kernels::State* state() const {
    return reinterpret_cast<kernels::State*>(state_.get());
  }
  /// Null unless other ranks of this process share the GPU.
  [[nodiscard]] ColocatedRanks* colocated() const { return colocated_.get(); }
  Ordering& ordering() { return ordering_; }
  Lists& lists() { return lists_; }
  /// For a launch that must run beside another one on the caller's stream.
  gpu::StreamRef side_stream();
  /// Makes what `waiter` gets next follow what `stream` holds now.
  void follow(gpu::StreamRef waiter, gpu::StreamRef stream) const;

 private:
  [[nodiscard]] bool runs_on_caller() const override { return false; }
  void start(std::span<const Submission> submissions) override;
  [[nodiscard]] bool fits_packets(const Job& job, const Routine& routine,
                                  uint64_t chunk_bytes) const;
  void plan_collective(const Job& job, uint64_t capture, kernels::Work& work);
  void plan_send_recv(const Job& job, uint64_t capture, kernels::Work& work);
  const uint64_t* on_device(Code& code, const Job& job, uint64_t capture);
  [[nodiscard]] Window* windows() const;

  ExecutorSetup setup_;
  int device_;
  std::atomic<uint64_t> packet_calls_{0};
  bool overlaps_;
  bool captured_send_recv_ = false;
  std::shared_ptr<ColocatedRanks> colocated_;
  Programs programs_;
  size_t state_bytes_;
  gpu::Memory state_;  ///< the State, its PairCounts, then the windows
  gpu::Memory status_;
  ProgramPool pool_;
  Lists lists_;
  Ordering ordering_;
  gpu::Event hand_over_ = gpu::make_event();
  gpu::Stream side_stream_;
};

}  // namespace rf
