// One rank's communicator, from before it is made until it is destroyed.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>

#include "base/settings.hpp"
#include "comm/health.hpp"
#include "comm/hold.hpp"
#include "comm/request.hpp"

namespace rf {

/// Any thread may call any method.
class Communicator {
 public:
  struct Met {
    std::unique_ptr<Mesh> mesh;  ///< null for a rank that only helps others to split
    std::vector<int> former{};   ///< the ranks' numbers in the parent, if those differ
  };
  struct Meeting {
    std::function<Met(const Introduction&, const Deadline&)> meet;
    std::function<void(const Error&)> on_failure{};  ///< of any part of creation
    std::shared_ptr<void> token{};                   ///< the parent's creation_token
  };

  /// `rank` may be provisional: the mesh has the last word.
  Communicator(Settings settings, int device, int rank);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  /// After `finalize` or a failure it returns within a second.
  ~Communicator();

  /// Collective. It doesn't throw: see `await_creation` and `state`.
  void create(const Meeting& meeting) noexcept;
  /// Throws if creation failed.
  void await_creation() const;
  /// Waits for creation, and throws if it failed.
  [[nodiscard]] Engine& engine() const;
  /// Null until it is made.
  [[nodiscard]] Engine* engine_if_made() const { return made_.load(std::memory_order_acquire); }

  /// rfInProgress, rfSuccess or the failure's code. Doesn't wait.
  [[nodiscard]] rfResult_t state() const;
  /// The same, for the user.
  rfResult_t poll() const;
  /// Throws the failure, if there is one.
  void check() const;
  /// Fails the communicator with the exception being handled, and throws its first failure.
  [[noreturn]] void fail_with_current() const;

  /// These check a call and record it. A refusal fails the communicator.
  void prepare(const Request& request, Job& job, std::vector<Job>& parts);
  Transfer prepare_transfer(const Request& request);
  /// The latest calls that were prepared won't run, and weren't made as far as peers know.
  void take_back(uint64_t collectives, uint64_t transfers);
  /// Held while the rank's jobs are launched or run.
  std::mutex& running() { return running_; }

  rfRedOp_t add_operator(const PreMulSum& scalar);
  void remove_operator(rfRedOp_t op);

  /// RF_FAILURE_ flags.
  void set_failure_mode(int flags);
  [[nodiscard]] int failure_mode() const { return failure_mode_; }

  /// While it is set, calls are refused. Returns what it was.
  bool set_suspended(bool suspended) { return suspended_.exchange(suspended); }
  [[nodiscard]] bool suspended() const { return suspended_; }
  /// Until they are over and their data has left. Throws on a failure.
  void await_calls();

  void finalize();
  void abort();
  /// Ends this rank's calls and waits for that. `why` is what later ones get.
  void revoke(const char* why);
  [[nodiscard]] bool revoked() const { return revoked_; }
  /// Throws once `abort` has been called, whatever the first failure was.
  void check_not_aborted() const;
  /// `abort` aborts that one too, while it lives.
  void pass_abort_to(const std::shared_ptr<Communicator>& child);

  /// The id by which this rank has offered to grow.
  void offer_id(const rfUniqueId& id);
  std::optional<rfUniqueId> take_offered_id();

  /// Splits and shrinks must reach the peers in the order of their calls. The result is ready once
  /// the one before has fulfilled `mine`, or dropped it.
  std::shared_future<void> queue_for_mesh(std::shared_future<void> mine);

  /// A child that is being made in the background keeps a copy until that is over.
  [[nodiscard]] std::shared_ptr<void> creation_token() const { return creation_token_; }

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] Health& health() const { return *health_; }
  [[nodiscard]] Hold& hold() const { return *hold_; }
  [[nodiscard]] rfCommInfo_t info() const;

 private:
  template <class Body>
  void admit(const Request& request, Body body);
  void discard(const Request& request);
  [[nodiscard]] bool finish_calls() const;

  Settings settings_;
  int device_;
  std::shared_ptr<Health> health_;
  std::shared_ptr<Hold> hold_;
  std::unique_ptr<Engine> engine_;
  std::atomic<Engine*> made_{nullptr};  ///< released once it is whole
  std::atomic<int> failure_mode_{0};
  std::atomic<bool> revoked_{false};
  std::atomic<bool> aborted_{false};
  std::atomic<bool> suspended_{false};
  std::shared_ptr<void> creation_token_ = std::make_shared<char>();

  mutable std::mutex mutex_;  ///< guards the rest
  mutable std::condition_variable creation_over_;
  bool creating_ = true;
  bool finalized_ = false;
  uint64_t calls_ = 0;
  rfAlgorithm_t last_algorithm_ = rfAlgoAuto;
  Operators operators_;
  std::shared_future<void> last_use_of_mesh_;
  std::weak_ptr<Communicator> abortable_;
  std::optional<rfUniqueId> offered_id_;

  std::mutex running_;
};

}  // namespace rf
