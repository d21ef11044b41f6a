// Runs the calls of CPU ranks on the calling thread, and bounds their waits.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <utility>

#include "executor/cpu/collective.hpp"
#include "executor/cpu/send_recv.hpp"

namespace rf {

class CpuExecutor final : public Executor {
 public:
  explicit CpuExecutor(const ExecutorSetup& setup);

  void check_stream(const void* stream) const override;
  [[nodiscard]] uint64_t least_zero_copy_bytes() const override { return 4096; }
  [[nodiscard]] size_t device_bytes() const override { return 0; }
  [[nodiscard]] int blocks() const override { return 0; }
  PathCounts paths() override { return {0, collectives_.zero_copy_calls()}; }

  Status& status() override { return status_; }
  void describe(rfDevComm& comm) override;
  void upload(void* to, const void* from, size_t bytes) override;
  void set_peer_window(uint32_t link, uint32_t window, const Window& mapped) override {
    collectives_.set_window(link, window, mapped);
  }
  void set_own_window(uint32_t window, uint32_t its_state) override {
    cpu::store_relaxed(&own_windows_.at(window), its_state);
  }
  /// Calls end before they return.
  bool quiesce(const Deadline& /*deadline*/) override { return true; }
  bool idle() override { return !running_.load(std::memory_order_acquire); }
  void poison(const Job& job) override;

 private:
  enum class Turn : uint8_t { Moved, Waiting, Finished };

  [[nodiscard]] bool runs_on_caller() const override { return true; }
  /// A rank that fails says so in its status, and skips the rest of its jobs.
  void start(std::span<const Submission> submissions) override;
  void run(std::span<const Submission> submissions);
  Turn take_turn(bool check_clock);
  Turn end_with(const FaultReport& fault);
  void advance(const Job& job);
  void serve(Network& network, const Job& job);
  FaultReport overdue();
  bool must_stop();
  [[nodiscard]] FaultReport fault(Fault kind, int peer) const;

  ExecutorSetup setup_;

  bool gpu_peers_;
  Status status_;
  std::array<uint32_t, kMaxWindows> own_windows_{};
  Tickets tickets_{};
  Port port_;
  cpu::CollectiveRunner collectives_;
  cpu::SendRecvRunner send_recvs_;

  std::span<const Job* const> jobs_;
  std::atomic<bool> running_{false};
  bool begun_ = false;
  bool failed_ = false;
  uint32_t violated_ = 0;       ///< by a stage, which leaves Status::reported to `end_with`
  std::optional<Error> error_;  ///< that ended a job
  cpu::Attempt attempt_;
  Clock::time_point waiting_since_;  ///< zero until a wait first looks at the clock
  Clock::time_point stopped_at_;
};

}  // namespace rf
