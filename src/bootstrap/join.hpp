// The two ways in which a rank learns of all the others.
#pragma once

#include <ringfence/ringfence.h>

#include <functional>
#include <vector>

#include "base/deadline.hpp"
#include "bootstrap/protocol.hpp"

namespace rf {

/// After its deadline, how long a rank waits to be told who is missing.
inline constexpr std::chrono::milliseconds kVerdictWait{1000};

/// Where rank 0 hands out the roster, the other ranks get only its Member.
std::vector<Member> join_rendezvous(const Endpoint& server, const Claim& claim, const Member& self,
                                    const Deadline& deadline);

/// For a rank that fails, with the exception being handled, before it has joined: the others get
/// its reason instead of waiting for it. That takes one descriptor, and at most a few seconds.
void excuse_from_rendezvous(const Endpoint& server, const Claim& claim) noexcept;

/// If `introduce` throws, the other ranks are told, rather than left waiting in `all_gather`.
std::vector<Member> join_by_all_gather(rfAllGatherFn all_gather, void* context, const Claim& claim,
                                       const std::function<Member()>& introduce);

}  // namespace rf
