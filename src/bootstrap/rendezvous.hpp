// The server behind a unique id: one thread, which collects the ranks and makes their roster.
#pragma once

#include <ringfence/ringfence.h>

#include <cstddef>
#include <functional>

#include "base/deadline.hpp"
#include "bootstrap/protocol.hpp"

namespace rf {

/// Ids of one process that no rank has used yet. A further one ends the oldest.
inline constexpr size_t kMaxUnusedIds = 128;

/// Rank 0 starts the rendezvous of an endpoint that is_named.
void serve_if_named(const Endpoint& endpoint, int rank);

/// If this process serves that rendezvous, waits for its end, which comes early once `hurry`
/// returns true. Its thread and sockets are then gone. At `leave_at` it is left running instead.
void finish_rendezvous(const Endpoint& endpoint, const std::function<bool()>& hurry,
                       Clock::time_point leave_at = Clock::time_point::max());

/// Tells that rendezvous of a rank's failure, which takes no descriptor. Returns false unless this
/// process serves it.
bool excuse_at_own_rendezvous(const Endpoint& endpoint, const Claim& claim, const Error& error);

}  // namespace rf
