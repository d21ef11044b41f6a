// Runs a rank's jobs, on its GPU or on the CPU. Callers don't know which.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/deadline.hpp"
#include "executor/job.hpp"
#include "executor/programs.hpp"
#include "executor/status.hpp"

namespace rf {

/// All that it refers to outlives the executor.
struct ExecutorSetup {
  const Placement& placement;
  const Sizing& sizing;
  Links& links;
  int rank;
  int device;
  double timeout_seconds;
  bool zero_copy;     ///< the ranks of this node can reach each other's buffers
  bool uses_windows;  ///< their locators name windows, not addresses
  bool packets;       ///< their links can carry packets
  bool outboxes;      ///< all ranks have one: see Operand::is_shared
  bool crowded;       ///< ranks outnumber their cores, so a wait gives its core away at once
};

class Executor;

/// Jobs of one rank, all for one stream.
struct Submission {
  static constexpr size_t kMaxJobs = 1024;

  Executor* executor;
  std::span<const Job* const> jobs;
  /// Called at most once, if they cannot be started, or have failed by the time that `submit`
  /// returns; a fault in the executor's status comes first. It must fail the communicator at once,
  /// since other ranks of the same `submit` may wait for this one.
  std::function<void(const Error&)> on_error;
};

/// How many collectives have taken each of the faster paths.
struct PathCounts {
  uint64_t packets = 0;  ///< as they were submitted
  uint64_t zero_copy = 0;
  uint64_t fused = 0;
};

class Executor {
 public:
  /// `setup.device` is current. `colocated` are the ranks of this process that share it.
  static std::unique_ptr<Executor> make(const ExecutorSetup& setup, uint64_t communicator,
                                        std::span<const int> colocated);
  /// Starts each rank's jobs in order, and the ranks side by side, also on one stream. A GPU's go
  /// into their streams; a CPU's are over when this returns. The ranks of one communicator are
  /// adjacent, and have equally many jobs.
  static void submit(std::span<Submission> submissions);

  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  // Any thread may call these, also while a call runs.

  /// Throws unless jobs may name that stream.
  virtual void check_stream(const void* stream) const = 0;
  /// A shorter collective is faster without zero-copy's handshake.
  [[nodiscard]] virtual uint64_t least_zero_copy_bytes() const = 0;
  [[nodiscard]] virtual size_t device_bytes() const = 0;
  [[nodiscard]] virtual int blocks() const = 0;
  virtual PathCounts paths() = 0;

  virtual Status& status() = 0;
  /// Fills in where stages and users' kernels report, and where they find the proxy.
  virtual void describe(rfDevComm& comm) = 0;
  /// Writes to the device's memory, beside whatever calls are running. Done when it returns.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  /// Records how this rank sees a window of the peer on `link`.
  virtual void set_peer_window(uint32_t link, uint32_t window, const Window& mapped) = 0;
  /// Sets a window_state. Calls that haven't begun use the window only if that allows it.
  virtual void set_own_window(uint32_t window, uint32_t its_state) = 0;
  /// Waits until this rank's calls so far are over. False if the deadline passed first.
  virtual bool quiesce(const Deadline& deadline) = 0;
  /// Whether no call is running or in a stream. It takes at most a few milliseconds to find out.
  virtual bool idle() = 0;
  /// For a job that won't run: see Signature::poisoned_bytes and Stage::spoils.
  virtual void poison(const Job& job) = 0;
  /// Between these two, which need the calls to be over, a graph's replay fails with Fault::Closed
  /// and touches no link. The links' addresses may change meanwhile.
  virtual void close() {}
  virtual void reopen() {}
  /// Whether a graph may hold a send or receive, and with it the addresses of its link.
  [[nodiscard]] virtual bool graphs_have_connections() const { return false; }
  /// Its last use, once the calls are over. `on_replay` is called if a graph runs one afterwards.
  /// `outputs` owns the library's memory that such a call fills with NaN.
  virtual void retire(const std::shared_ptr<void>& /*outputs*/,
                      const std::function<void()>& /*on_replay*/) {}

 private:
  [[nodiscard]] virtual bool runs_on_caller() const = 0;
  /// All of them have executors of this one's kind.
  virtual void start(std::span<const Submission> submissions) = 0;
};

}  // namespace rf
