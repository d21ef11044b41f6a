// Whether a communicator has failed, and why. The first failure stands. Each rank passes it on to
// its neighbours once, with its last calls, so it reaches every rank that can still be reached.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "bootstrap/mesh.hpp"
#include "comm/recorder.hpp"

namespace rf {

/// Any thread may call any method.
class Health {
 public:
  Health(int rank, std::string dump_directory)
      : rank_(rank), dump_directory_(std::move(dump_directory)) {}

  [[nodiscard]] int rank() const { return rank_; }
  /// A rank made by a split learns its number late.
  void set_rank(int rank) { rank_ = rank; }

  /// Starts to hear from, and tell, these ranks. `detach` must come before the mesh goes.
  void attach(Mesh& mesh, std::vector<int> neighbours);
  void detach();
  /// `stop` ends the rank's waits. It is called on failure, or now if that has happened.
  void on_failure(std::function<void()> stop);
  /// `notify` is called when a peer is lost without a goodbye. It must not call this object.
  void on_death(std::function<void()> notify);

  /// `gone`, unless negative, is a rank whose leaving is the cause, and which counts as lost.
  void fail(const Error& error, int gone = -1);
  /// The same, attached or not. A peer that has left may only have been the first to notice a
  /// failure, so this waits a moment for its news, or for the death that it saw.
  void fail_creation(Mesh& mesh, const Error& error);
  /// A peer is gone. The watchdog decides when that is a failure.
  void lose(const Mesh::Loss& loss);

  [[nodiscard]] bool failed() const { return code() != rfSuccess; }
  [[nodiscard]] rfResult_t code() const { return code_.load(std::memory_order_acquire); }
  /// Waits a moment for a peer that has quit to say why.
  bool await_failure(Clock::duration longest);
  /// The failure as it happened. Only once failed.
  [[nodiscard]] Error cause() const;
  /// The same with the ranks' last calls, for which it may wait half a second.
  Error report();
  /// Writes the flight recorder, if it has failed and that was asked for.
  void dump();

  struct Departure {
    Mesh::Loss loss;
    Clock::time_point when;
  };
  [[nodiscard]] std::optional<Departure> departure(int peer) const;
  /// The first departure without a goodbye.
  [[nodiscard]] std::optional<Departure> first_death() const;
  /// Dead, aborted, or silent since the failure. It may wait as `report` does.
  std::vector<int> lost_ranks();

  void warn(const std::string& warning);
  [[nodiscard]] std::string warning() const;

  Recorder& recorder() { return recorder_; }

 private:
  /// A failure as it travels.
  struct News {
    int origin = -1;
    rfResult_t code = rfSuccess;
    std::string message;
  };

  void hear_failure(const Message& message);
  void hear_record(const Message& message);
  void adopt(const News& news);
  void tell(Topic topic, const Bytes& body, int except = -1) const;
  void settle(std::unique_lock<std::mutex>& lock);
  [[nodiscard]] std::vector<int> silent() const;
  [[nodiscard]] Error cause_locked() const;

  std::atomic<int> rank_;
  std::string dump_directory_;
  Recorder recorder_;
  std::atomic<rfResult_t> code_{rfSuccess};  ///< released after the failure is written

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Mesh* mesh_ = nullptr;
  uint64_t communicator_ = 0;
  std::vector<int> neighbours_;
  std::vector<int> expected_;  ///< ranks whose records should come
  std::function<void()> stop_;
  std::function<void()> on_death_;
  News news_;
  Clock::time_point failed_at_;
  bool dumped_ = false;
  std::map<int, Record> records_;
  std::map<int, Departure> departures_;
  std::optional<Departure> first_death_;
  std::set<int> lost_;
  std::string warning_;
};

}  // namespace rf
