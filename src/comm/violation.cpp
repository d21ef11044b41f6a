#include "comm/violation.hpp"

#include "comm/symmetric.hpp"
#include "stages/experts_arguments.hpp"

namespace rf {
namespace {

namespace protocol = ringfence::detail;

std::string name_counter(uint64_t counter) {
  if (counter < protocol::kFirstBarrier) return text("a wait on signal {}", counter);
  if (counter < protocol::kFirstOwnCounter)
    return text("barrier {}", counter - protocol::kFirstBarrier);
  return "a dispatch or combine";
}

Error explain_experts(const protocol::Violation& violation) {
  using stages::ExpertsMisuse;
  const auto& [kind, peer, window, token, found, limit] = violation;
  switch (static_cast<ExpertsMisuse>(kind)) {
    case ExpertsMisuse::BadExpert:
      return {rfInvalidArgument,
              text("Dispatch: token {} names expert {}; use 0 to {}, or -1 for none", token,
                   static_cast<int64_t>(found), limit - 1)};
    case ExpertsMisuse::NoRoom:
      return {rfInvalidBuffer,
              text("Dispatch: rank {}'s token {} would be row {}, but the output has {} "
                   "rows; give it more, up to the experts' maxRows",
                   peer, token, found, limit)};
    case ExpertsMisuse::OutOfTurn:
      return {rfInvalidUsage,
              token != 0
                  ? "a dispatch or combine began while the one before, on the same "
                    "experts, still lacked its receive half"
                  : "a receive half doesn't follow a send half of the same call, type and tokens"};
    case ExpertsMisuse::ForeignHandle:
      return {rfInvalidHandle,
              "Combine: the handle doesn't hold a dispatch of these experts on this rank"};
    case ExpertsMisuse::HandleTokens:
      return {rfInvalidArgument,
              text("Combine: tokens is {}, but the handle's dispatch sent {}", limit, found)};
    case ExpertsMisuse::HandleRows:
      return {rfInvalidArgument,
              text("Combine: rows is {}, but the handle's dispatch received {}", limit, found)};
    case ExpertsMisuse::StaleRow:
      return {
          rfMismatch,
          text("Combine: a handle is stale: for token {} of exchange {}, rank {} returned {}",
               token, limit, peer, found != 0 ? text("a row of exchange {}", found) : "no row")};
  }
  return {rfInternalError,
          text("a kernel reported the unknown fault {}", static_cast<uint32_t>(kind))};
}

}  // namespace

std::optional<Error> explain(const protocol::Violation& violation, double timeout_seconds) {
  using protocol::Misuse;
  const auto& [kind, peer, window, offset, bytes, limit] = violation;
  const std::string part = text("rank {}'s part of window {}", peer, window_number(window));
  switch (kind) {
    case Misuse::OutOfRange:
      return Error(rfInvalidBuffer,
                   text("a kernel's access to {} is out of range: {} bytes at offset {}, "
                        "where its span ends at {}",
                        part, bytes, offset, limit));
    case Misuse::NoWindow:
      return Error(rfInvalidHandle, text("a call or a kernel used a window, or experts, that rank "
                                         "{} doesn't have, or no longer has",
                                         peer));
    case Misuse::NotMapped:
      return Error(rfInvalidUsage,
                   text("a kernel accessed {} at offset {}, but that is on another node; "
                        "put to it from a window",
                        part, offset));
    case Misuse::BadSource:
      return Error(rfInvalidUsage, text("a kernel put from {}; the source must be its own", part));
    case Misuse::Misaligned:
      return Error(rfInvalidBuffer,
                   text("a kernel's span needs {} aligned to {} bytes", part, bytes));
    case Misuse::BadPeer:
      return Error(rfInvalidArgument, text("a kernel named peer {}, which is no rank", peer));
    case Misuse::BadIndex:
      return Error(rfInvalidArgument, text("a kernel named signal or barrier {}; use 0 to {}",
                                           static_cast<int64_t>(offset), limit - 1));
    case Misuse::Timeout:
      return Error(rfTimeout, text("{} timed out after {:g} s waiting for rank {}",
                                   name_counter(offset), timeout_seconds, peer));
    case Misuse::Closed:
      return Error(rfInvalidUsage,
                   "a kernel ran or a graph was replayed while the communicator was suspended");
    case Misuse::BadCount:
      return Error(rfInvalidArgument, text("a kernel waited for {} signals; use 0 to {}", offset,
                                           protocol::kMostAwaited));
    case Misuse::None:
    case Misuse::Stopped:
      return {};
  }
  return explain_experts(violation);
}

}  // namespace rf
