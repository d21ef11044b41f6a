// What NCCL's conventions need to know of a communicator, beyond what the C API keeps.
#pragma once

#include <ringfence/ringfence.h>

#include <cstdint>
#include <functional>
#include <future>

namespace rf::compat {

enum class Ending : uint8_t { None, Finalized, Revoked, Shrunk };

struct State {
  Ending ending = Ending::None;
  bool non_blocking = false;
  bool made_children = false;  ///< without waiting for them
  std::shared_future<void> finalizing;

  /// After a revoke, or a shrink that leaves a failure behind, NCCL reports success for the old
  /// communicator, and frameworks wait for that. The C API goes on reporting the failure.
  [[nodiscard]] bool hides_failure() const { return ending >= Ending::Revoked; }
};

State state_of(rfComm_t comm) noexcept;
void change_state(rfComm_t comm, const std::function<void(State&)>& change) noexcept;
void set_ending(rfComm_t comm, Ending ending) noexcept;
void forget_state(rfComm_t comm) noexcept;

/// Whether something that a non-blocking call has started is still under way. NCCL's callers poll
/// the parent for the end of a split or a shrink.
bool is_busy(rfComm_t comm, const State& state) noexcept;

}  // namespace rf::compat
