// Runs the calls of CPU ranks on the calling thread, and bounds their waits.
#pragma once

#include <exception>
#include <span>
#include <utility>

#include "executor/cpu/collective.hpp"
#include "executor/cpu/send_recv.hpp"

namespace rf {

class CpuExecutor final : public Executor {
 public:
  /// `crowded`: ranks outnumber their cores, so a wait gives its core away at once.
  CpuExecutor(const ExecutorSetup& setup, bool crowded);

  Status& status() override { return status_; }
  void set_window(uint32_t link, uint32_t window, const Window& mapped) override {
    collectives_.set_window(link, window, mapped);
  }
  bool quiesce(const Deadline& /*deadline*/) override {
    return true;
  }  // calls end before they return
  void set_window_epoch(uint32_t /*epoch*/) override {}  // and there are no graphs

  struct Assignment {
    CpuExecutor* executor;
    std::span<const Job* const> jobs;
  };
  /// Runs each rank's jobs in order, and the ranks side by side. A rank that fails says so in its
  /// status, and skips the rest of its jobs.
  static void run(std::span<const Assignment> assignments);
  /// Throws what ended the last run, if that was an exception.
  void rethrow() {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  enum class Turn : uint8_t { Moved, Waiting, Finished };

  Turn take_turn(bool check_clock);
  Turn end_with(const FaultReport& fault);
  void serve(Network& network, const Job& job);
  FaultReport overdue();

  ExecutorSetup setup_;
  bool crowded_;
  bool gpu_peers_;
  Status status_;
  cpu::CollectiveRunner collectives_;
  cpu::SendRecvRunner send_recvs_;

  std::span<const Job* const> jobs_;
  bool begun_ = false;
  bool failed_ = false;
  std::exception_ptr error_;
  cpu::Attempt attempt_;
  Clock::time_point waiting_since_;  ///< zero until a wait first looks at the clock
};

}  // namespace rf
