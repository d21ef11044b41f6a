#include "bootstrap/join.hpp"

#include <algorithm>
#include <cerrno>
#include <optional>
#include <thread>
#include <utility>

#include "base/log.hpp"
#include "bootstrap/channel.hpp"
#include "bootstrap/dialler.hpp"
#include "bootstrap/meeting.hpp"
#include "bootstrap/rendezvous.hpp"
#include "bootstrap/socket.hpp"

namespace rf {
namespace {

/// How long a rank of the serving process that gives up lets the others hear why.
constexpr std::chrono::milliseconds kFarewell{200};
constexpr double kExcuseSeconds = 2;
constexpr std::chrono::milliseconds kRedial{50};
constexpr size_t kMaxErrorBytes = kMaxReasonBytes + 2 * sizeof(uint32_t);

/// What a rank throws that has no descriptor with which to reach the rendezvous.
struct Starved : Error {
  Starved() : Error(rfSystemError, "joining the other ranks failed: " + errno_text(EMFILE)) {}
};

/// `trouble` is this host's: see interface_trouble().
Channel reach(const Endpoint& server, const Claim& claim, bool local, const std::string& trouble,
              const Deadline& deadline) {
  Dialler dialler(server, local, claim.rank, kMaxSilence);
  for (;;) {
    if (Descriptor socket = dialler.advance()) {
      return {std::move(socket), local, max_member_bytes() * static_cast<size_t>(claim.ranks)};
    }
    if (dialler.starved()) throw Starved();
    if (server.is_named() && deadline.expired()) {
      fail(rfTimeout, "rank 0 didn't listen at the named address within {} s ({})",
           deadline.seconds(), dialler.report());
    }
    if (server.is_named() && dialler.failed()) {
      std::this_thread::sleep_for(kRedial);
      if (!deadline.expired()) dialler = Dialler(server, local, claim.rank, kMaxSilence);
      continue;
    }
    if (dialler.failed() && dialler.refused()) {
      fail(rfRemoteError,
           "the rendezvous of this unique id is over ({}): its ranks have met or failed to, or "
           "the process that made it has exited or made {} more since; make a new id",
           dialler.report(), kMaxUnusedIds);
    }
    if (dialler.failed() || deadline.expired()) {
      fail(dialler.failed() ? rfSystemError : rfTimeout,
           "cannot reach the process that made the unique id ({}); check the network, and "
           "RINGFENCE_SOCKET_IFNAME there{}{}",
           dialler.report(), local || trouble.empty() ? "" : "; on this host, ",
           local ? "" : trouble);
    }
    Poller poller;
    dialler.watch(poller);
    poller.wake_by(Clock::now() + Deadline::kPollInterval);
    poller.wait();
  }
}

bool expired_or_leave(Channel& channel, const Deadline& deadline) {
  try {
    return deadline.expired();
  } catch (...) {
    Writer reason;
    write_error(reason, current_error());
    channel.send(Parcel(Kind::Leave, reason.take()));
    throw;
  }
}

Frame await_outcome(Channel& channel, const Deadline& deadline) {
  std::optional<Clock::time_point> asked;
  for (;;) {
    Poller poller;
    channel.watch(poller);
    poller.wake_by(Clock::now() + Deadline::kPollInterval);
    poller.wait();
    channel.flush();
    if (std::optional<Frame> frame = channel.receive()) return std::move(*frame);
    if (!channel.ended().empty()) {
      fail(rfRemoteError,
           "the rendezvous of this unique id is over: the process that made it {}, or its "
           "ranks have just met or failed to; make a new id",
           channel.ended());
    }
    if (expired_or_leave(channel, deadline) && !asked) {
      asked = Clock::now();
      channel.send(Parcel(Kind::Expired, Writer().put(deadline.seconds()).take()));
    }
    if (asked && Clock::now() - *asked > kVerdictWait) {
      fail(rfTimeout, "the process that made the unique id didn't answer within {} s",
           deadline.seconds());
    }
  }
}

/// What each rank says in the first of the two all-gathers.
struct Preface {
  Claim claim;
  uint32_t bytes = 0;
  uint32_t failed = 0;  ///< the second round has its error instead of its Member
};

void gather(rfAllGatherFn all_gather, void* context, const void* send, void* recv, size_t bytes) {
  if (const int code = all_gather(context, send, recv, bytes); code != 0) {
    fail(rfSystemError, "the caller's all-gather returned {}", code);
  }
}

/// Returns the length of the longest entry.
size_t check_prefaces(const std::vector<Preface>& prefaces) {
  size_t longest = 0;
  for (int place = 0; const Preface& preface : prefaces) {
    if (preface.claim.rank != place) {
      fail(rfMismatch, "the all-gather's rank {} claims rank {}; use the same order in both", place,
           preface.claim.rank);
    }
    check_agreement(prefaces.front().claim, preface.claim);
    if (preface.bytes > std::max(max_member_bytes(), kMaxErrorBytes)) {
      fail(rfRemoteError, "the caller's all-gather damaged the bytes of rank {}", place);
    }
    longest = std::max<size_t>(longest, preface.bytes);
    ++place;
  }
  return longest;
}

}  // namespace

std::vector<Member> join_rendezvous(const Endpoint& server, const Claim& claim, const Member& self,
                                    const Deadline& deadline) {
  Frame outcome;
  try {
    Channel channel =
        reach(server, claim, server.host == self.endpoint.host, self.interface_trouble, deadline);
    Writer join;
    write_member(join.put(claim), self);
    channel.send(Parcel(Kind::Join, join.take()));
    outcome = await_outcome(channel, deadline);
  } catch (const Starved&) {
    excuse_from_rendezvous(server, claim);
    throw;
  } catch (...) {
    const Clock::time_point end = Clock::now() + kFarewell;
    finish_rendezvous(server, [&] { return Clock::now() >= end; });
    throw;
  }
  // This process may exit as soon as the call returns, so the other ranks are told first.
  const auto hurry = [&] {
    try {
      return deadline.expired();
    } catch (const Error&) {
      return true;  // the caller's next wait reports it
    }
  };
  finish_rendezvous(server, hurry,
                    outcome.kind == Kind::Verdict ? Clock::now() + kLatecomerWait + kFarewell
                                                  : Clock::time_point::max());
  const bool whole = claim.rank == 0 || !leader_hands_out_roster(claim.ranks);
  if (outcome.kind == (whole ? Kind::Roster : Kind::Leader)) {
    return read_roster(outcome.body, whole ? claim.ranks : 1);
  }
  Reader reader(outcome.body);
  const Error verdict = read_error(reader);
  // See check_reachable.
  if (!self.interface_trouble.empty() &&
      verdict.what() == text("rank {} failed: {}", claim.rank, self.interface_trouble)) {
    fail(rfSystemError, "{}", self.interface_trouble);
  }
  throw Error(verdict);
}

void excuse_from_rendezvous(const Endpoint& server, const Claim& claim) noexcept {
  try {
    const Error error = current_error();
    if (excuse_at_own_rendezvous(server, claim, error)) {
      finish_rendezvous(server, [] { return false; }, Clock::now() + kLatecomerWait);
      return;
    }
    Channel channel =
        reach(server, claim, server.host == this_host(), {}, Deadline(kExcuseSeconds));
    Writer excuse;
    write_error(excuse.put(claim), error);
    channel.send(Parcel(Kind::Excuse, excuse.take()));  // a new socket has room for all of it
  } catch (const std::exception& error) {
    log(rfLogInfo, "rank {} cannot tell the others of its failure: {}", claim.rank, error.what());
  }
}

std::vector<Member> join_by_all_gather(rfAllGatherFn all_gather, void* context, const Claim& claim,
                                       const std::function<Member()>& introduce) {
  std::optional<Error> own_error;
  Writer writer;
  try {
    write_member(writer, introduce());
  } catch (...) {
    own_error = current_error();
    write_error(writer, *own_error);
  }
  Bytes entry = writer.take();

  const Preface preface{claim, static_cast<uint32_t>(entry.size()), own_error ? 1U : 0U};
  std::vector<Preface> prefaces(static_cast<size_t>(claim.ranks));
  gather(all_gather, context, &preface, prefaces.data(), sizeof preface);
  entry.resize(check_prefaces(prefaces));
  Bytes entries(entry.size() * prefaces.size());
  gather(all_gather, context, entry.data(), entries.data(), entry.size());
  if (own_error) throw Error(*own_error);

  std::vector<Member> roster;
  for (size_t rank = 0; rank < prefaces.size(); ++rank) {
    Reader reader({entries.data() + rank * entry.size(), prefaces[rank].bytes});
    if (prefaces[rank].failed != 0) {
      fail(rfRemoteError, "rank {} failed before the ranks met: {}", rank,
           read_error(reader).what());
    }
    roster.push_back(read_member(reader));
  }
  check_reachable(roster, claim.rank);
  return roster;
}

}  // namespace rf
