#include "compat/states.hpp"

#include <array>
#include <map>
#include <mutex>
#include <new>

#include "compat/errors.hpp"

namespace rf::compat {
namespace {

struct States {
  std::mutex mutex;
  std::map<rfComm_t, State> all;  ///< a handle is never used again
};

/// Never destroyed, since a framework's threads may outlive static objects.
States& states() noexcept {
  alignas(States) static std::array<std::byte, sizeof(States)> room;
  static auto* const shared = new (room.data()) States;
  return *shared;
}

}  // namespace

State state_of(rfComm_t comm) noexcept {
  const std::scoped_lock lock(states().mutex);
  const auto found = states().all.find(comm);
  return found == states().all.end() ? State{} : found->second;
}

void change_state(rfComm_t comm, const std::function<void(State&)>& change) noexcept try {
  if (comm == nullptr) return;
  const std::scoped_lock lock(states().mutex);
  change(states().all[comm]);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it behaves as the C API does
}

void set_ending(rfComm_t comm, Ending ending) noexcept {
  change_state(comm, [ending](State& state) { state.ending = ending; });
}

void forget_state(rfComm_t comm) noexcept {
  const std::scoped_lock lock(states().mutex);
  states().all.erase(comm);
}

bool is_busy(rfComm_t comm, const State& state) noexcept {
  if (state.finalizing.valid() &&
      state.finalizing.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return true;
  }
  rfCommInfo_t info{};
  return state.made_children && get_info(comm, info) == rfSuccess && info.creations > 0;
}

}  // namespace rf::compat
