// Whether a communicator has failed, and why. The first failure stands. Each rank passes it on
// once, with its last calls, so it reaches every rank that can still be reached.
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

#include "base/settings.hpp"
#include "bootstrap/mesh.hpp"
#include "comm/recorder.hpp"

namespace rf {

/// Any thread may call any method.
class Health {
 public:
  Health(int rank, const Settings& settings);

  [[nodiscard]] int rank() const { return rank_; }

  /// Starts to hear from, and tell, the mesh's ranks. `detach` must come before the mesh goes.
  void attach(Mesh& mesh);
  void set_neighbours(std::vector<int> neighbours);
  void detach();
  /// Until then a failure isn't logged. One that has happened takes the ranks' `former` numbers, if
  /// they have any, since the caller knows no others.
  void end_creation(std::span<const int> former);

  /// `stop` ends the rank's waits. It is called on failure, or now if that has happened.
  void on_failure(std::function<void()> stop);
  /// `notify` is called when a peer dies or withdraws. It must not call this object.
  void on_departure(std::function<void()> notify);
  /// `prints`: the failure goes to stderr, unless the log has been turned on or off.
  void set_printing(bool prints);

  /// `gone`, unless negative, is a rank whose leaving is the cause, and which counts as lost.
  void fail(const Error& error, int gone = -1);
  /// The same. A peer that has left may only have been the first to notice a failure, so this waits
  /// a moment for its news, or for the death that it saw.
  void fail_meeting(const Error& error);
  /// The watchdog decides when that is a failure.
  void lose_link(int peer, const std::string& cause);

  /// A rank's word that it makes no further call, since it has been aborted or revoked.
  struct Withdrawal {
    int rank = -1;
    uint64_t calls = 0;  ///< the collectives that it has made
    rfResult_t code = rfSuccess;
    std::string message;
    Clock::time_point when;
  };
  /// Fails this rank alone. Its peers' watchdogs decide what that means for them.
  void withdraw(const Error& error);
  /// The first of all, or that of a neighbour.
  [[nodiscard]] std::optional<Withdrawal> withdrawal(std::optional<int> peer = {}) const;
  /// A `dormant` failure has hit no call. It is neither passed on nor logged before `rouse`.
  void fail(const Withdrawal& withdrawal, bool dormant = false);
  [[nodiscard]] bool dormant() const;
  void rouse();

  [[nodiscard]] bool failed() const { return code() != rfSuccess; }
  [[nodiscard]] rfResult_t code() const { return code_.load(std::memory_order_acquire); }
  /// Waits a moment for a peer that has quit to say why. True if it has, or has withdrawn.
  bool await_reason(int peer, Clock::duration longest);
  /// The failure as it happened. Only once failed.
  [[nodiscard]] Error cause() const;
  /// The same with the ranks' last calls, for which it waits until none has come for half a second.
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
  /// Dead or aborted.
  [[nodiscard]] std::set<int> known_lost() const;
  /// Those, and the ranks that have left or been silent since the failure, for which it waits.
  std::vector<int> lost_ranks();
  /// From now on that is what `lost_ranks` gives, if the communicator has failed.
  void settle_lost(const std::set<int>& agreed);
  /// How long a peer's thread may leave a question unanswered before the peer counts as lost.
  [[nodiscard]] Clock::duration longest_silence() const { return longest_silence_; }

  /// Logs or prints an error that has no call to return it.
  void complain(const std::string& error) const;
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
  using Lock = std::unique_lock<std::mutex>;

  void hear_failure(const Message& message);
  void hear_withdrawal(const Message& message, const Withdrawal& withdrawal);
  void hear_record(const Message& message);
  void lose(const Mesh::Loss& loss, bool is_gone);
  void count_as_lost(int rank);
  void adopt(const News& news);
  void spread();
  void announce();
  [[nodiscard]] bool print(const std::string& line) const;
  void tell_failure() const;
  void tell_record(int peer);
  [[nodiscard]] Bytes encode(const News& news, uint64_t calls) const;
  void await_answers(Lock& lock, Clock::duration silence);
  [[nodiscard]] std::vector<int> silent() const;
  [[nodiscard]] Error cause_locked() const;

  std::atomic<int> rank_;
  std::string dump_directory_;
  bool log_is_set_;
  Clock::duration longest_silence_;
  Recorder recorder_;
  std::atomic<rfResult_t> code_{rfSuccess};  ///< released after the failure is written

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Mesh* mesh_ = nullptr;
  uint64_t communicator_ = 0;
  std::vector<int> neighbours_;
  std::function<void()> stop_;
  std::function<void()> on_departure_;
  bool creating_ = true;
  News news_;
  bool spread_ = false;
  bool prints_ = false;
  bool logged_ = false;
  bool printed_ = false;
  bool dumped_ = false;
  std::vector<int> asked_;  ///< told of the failure, which they answer with their records
  std::set<int> answered_;  ///< sent this rank's record
  Clock::time_point heard_at_;
  std::map<int, Record> records_;
  std::map<int, Departure> departures_;
  std::optional<Departure> first_death_;
  std::vector<Withdrawal> withdrawals_;
  std::set<int> gone_;  ///< whose control connection has ended, with or without a goodbye
  std::set<int> lost_;
  std::optional<std::set<int>> agreed_lost_;
  std::string warning_;
};

}  // namespace rf
