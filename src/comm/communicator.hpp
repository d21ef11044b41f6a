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
#include "comm/request.hpp"

namespace rf {

/// Any thread may call any method.
class Communicator {
 public:
  /// Returns the ranks' mesh, or null for a rank that only helps others to split.
  using Meeting = std::function<std::unique_ptr<Mesh>(const Introduction&, const Deadline&)>;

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
  /// Throws the failure, if there is one.
  void check() const;
  /// Fails the communicator with the exception being handled, and throws its first failure.
  [[noreturn]] void fail_with_current() const;

  /// These check a call and record it. A refusal fails the communicator.
  void prepare(const Request& request, Job& job, std::vector<Job>& send_recvs);
  Transfer prepare_transfer(const Request& request);
  /// Held while the rank's jobs are launched or run.
  std::mutex& running() { return running_; }

  rfRedOp_t add_operator(const PreMulSum& scalar);
  void remove_operator(rfRedOp_t op);

  void finalize();
  void abort();

  /// Splits and shrinks must reach the peers in the order of their calls. The result is ready once
  /// the one before has fulfilled `mine`, or dropped it.
  std::shared_future<void> queue_for_mesh(std::shared_future<void> mine);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] Health& health() const { return *health_; }
  [[nodiscard]] rfCommInfo_t info() const;

 private:
  template <class Body>
  void admit(const Request& request, Body body);

  Settings settings_;
  int device_;
  std::shared_ptr<Health> health_;
  std::unique_ptr<Engine> engine_;
  std::atomic<Engine*> made_{nullptr};  ///< released once it is whole

  mutable std::mutex mutex_;  ///< guards the rest
  mutable std::condition_variable creation_over_;
  bool creating_ = true;
  bool finalized_ = false;
  uint64_t calls_ = 0;
  rfAlgorithm_t last_algorithm_ = rfAlgoAuto;
  Operators operators_;
  std::shared_future<void> last_use_of_mesh_;

  std::mutex running_;
};

}  // namespace rf
