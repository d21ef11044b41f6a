// Runs one collective at a time on a CPU rank: shakes hands, and steps through the call's program.
#pragma once

#include <optional>
#include <vector>

#include "executor/cpu/arrivals.hpp"

namespace rf::cpu {

class CollectiveRunner final : public Receiver {
 public:
  CollectiveRunner(const ExecutorSetup& setup, const Port& port);
  CollectiveRunner(const CollectiveRunner&) = delete;  // its parts refer to each other
  CollectiveRunner& operator=(const CollectiveRunner&) = delete;

  /// The job outlives the call.
  void begin(const Job& job);
  void advance(Attempt& attempt);
  /// Gives the call up. Repeat it until it returns true: no peer touches the buffers any more.
  bool quit();
  bool take(int peer, size_t offset, std::span<const std::byte> bytes) noexcept override;
  [[nodiscard]] uint64_t zero_copy_calls() const { return load_relaxed(&zero_copy_calls_); }

  void set_window(uint32_t link, uint32_t window, const Window& mapped) {
    handshake_.set_window(link, window, mapped);
  }
  void share_number() { handshake_.share_number(); }
  [[nodiscard]] FaultReport fault(Fault kind, int peer) const {
    return handshake_.fault(kind, peer);
  }

 private:
  enum class Phase : uint8_t { Entering, Stepping, Leaving };

  /// All that the cursors depend on: the signature decides the shape.
  struct Plan {
    Signature signature;
    bool scheduled;
    bool zero_copy;
    bool operator==(const Plan&) const = default;
  };

  void start_steps();
  void plan_steps(bool zero_copy);
  bool run_channel(Cursor& cursor, Attempt& attempt);

  ExecutorSetup setup_;
  Programs programs_;
  Call call_;
  Handshake handshake_;
  ZeroCopySend zero_copy_send_;
  Mover mover_;
  Arrivals arrivals_;

  uint64_t zero_copy_calls_ = 0;
  Phase phase_ = Phase::Stepping;
  std::optional<Plan> planned_;
  std::vector<Cursor> cursors_;  ///< one for each channel that the call uses
};

}  // namespace rf::cpu
