#include "compat/ended.hpp"

#include <array>
#include <map>
#include <mutex>
#include <new>

namespace rf::compat {
namespace {

struct Endings {
  std::mutex mutex;
  std::map<rfComm_t, Ending> all;  ///< a handle is never used again
};

/// Never destroyed, since a framework's threads may outlive static objects.
Endings& endings() noexcept {
  alignas(Endings) static std::array<std::byte, sizeof(Endings)> room;
  static auto* const shared = new (room.data()) Endings;
  return *shared;
}

}  // namespace

Ending ending_of(rfComm_t comm) noexcept {
  const std::scoped_lock lock(endings().mutex);
  const auto found = endings().all.find(comm);
  return found == endings().all.end() ? Ending::None : found->second;
}

void set_ending(rfComm_t comm, Ending ending) noexcept try {
  const std::scoped_lock lock(endings().mutex);
  if (ending == Ending::None) {
    endings().all.erase(comm);
  } else {
    endings().all[comm] = ending;
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the failure stays in view
}

}  // namespace rf::compat
