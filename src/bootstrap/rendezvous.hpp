// The server behind a unique id: one thread, which collects the ranks and makes their roster.
#pragma once

#include <ringfence/ringfence.h>

#include <cstddef>
#include <functional>

#include "bootstrap/protocol.hpp"

namespace rf {

/// Ids of one process that no rank has used yet. A further one ends the oldest.
inline constexpr size_t kMaxUnusedIds = 128;

/// If this process serves that rendezvous, waits for its end, which comes early once `hurry`
/// returns true. Its thread and sockets are then gone.
void finish_rendezvous(const Endpoint& endpoint, const std::function<bool()>& hurry);

}  // namespace rf
