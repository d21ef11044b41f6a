// Starts calls: at once, or together at the end of the calling thread's group.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "comm/communicator.hpp"

namespace rf {

/// An Error that knows which rank it happened to.
class RankError : public Error {
 public:
  RankError(int rank, const Error& error)
      : Error(error.code(), rank < 0 ? error.what() : text("rank {}: {}", rank, error.what())) {}
};

/// The exception being handled, with the rank's name before its text unless it has one.
RankError current_rank_error(int rank);

/// Checks one call, and launches or runs it.
void call_now(const std::shared_ptr<Communicator>& comm, const Request& request);

class Group {
 public:
  static constexpr size_t kMaxCalls = 65536;

  /// Checks the call now. What it throws, `run` throws too.
  void add(const std::shared_ptr<Communicator>& comm, const Request& request);
  /// Something else that `run` must wait for, or report.
  void add_task(std::function<void()> task) { tasks_.push_back(std::move(task)); }
  /// Starts `work`, which waits for other ranks, on a thread. `run` waits for it and reports.
  void add_thread(const char* name, std::function<void()> work);
  void add_error(const RankError& error);

  /// A communicator's collectives run in the order of their calls, beside those of the others
  /// unless they share a buffer, and then all sends and receives at once. Puts and signals
  /// come before all that, and waits for signals after it. A rank's failure doesn't
  /// keep the others from running; the first is thrown at the end.
  void run();
  /// Instead of `run`: takes the calls back, and returns the modelled microseconds of the rank that
  /// they would keep busy for longest.
  double simulate();

 private:
  struct Call {
    std::shared_ptr<Communicator> comm;
    Job job;
    bool recorded;  ///< not one of the parts that follow a call's first job
  };
  struct SendRecv {
    std::shared_ptr<Communicator> comm;
    std::vector<Transfer> transfers;
    std::vector<void*> streams;
  };
  struct Share {
    Communicator* comm;
    std::vector<const Job*> jobs;
  };

  /// One rank's calls that have yet to run.
  struct Waiting {
    Communicator* comm;
    uint64_t world;
    std::vector<size_t> calls;
    size_t done = 0;

    [[nodiscard]] std::span<const size_t> rest() const { return std::span(calls).subspan(done); }
  };

  std::vector<Waiting> sort_by_rank();
  size_t count_joinable(const Waiting& rank, size_t limit) const;
  void run_tasks();
  void run_collectives();
  void run_in_turn(std::span<const Call> calls);
  void run_send_recvs();
  void run_side_by_side(std::vector<Share> shares);
  template <class Body>
  void attempt(Communicator& comm, Body body);

  std::deque<Call> calls_;
  std::vector<Call> puts_;  ///< and signals
  std::vector<Call> waits_;
  std::vector<SendRecv> send_recvs_;
  std::vector<std::function<void()>> tasks_;
  size_t added_ = 0;
  std::optional<RankError> error_;
};

}  // namespace rf
