#include "bootstrap/meeting.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "base/types.hpp"

namespace rf {
namespace {

using namespace std::chrono_literals;

/// Above any version's Join, so that another version is told so rather than cut off.
constexpr size_t kMaxJoinBytes = 65536;
/// For a rank that stopped reading in the middle of a long roster.
constexpr auto kMaxDelivery = 10min;
/// A rank can fail as it starts, long before the others have started at all.
constexpr auto kLongLinger = 60s;

/// Otherwise those that find no room would be reported as missing, at the timeout.
void check_file_limit(int ranks) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max <= static_cast<rlim_t>(ranks)) {
    fail(rfSystemError,
         "the process that made the unique id needs an open file for each of {} ranks, but may "
         "have {}; raise ulimit -Hn there",
         ranks, limit.rlim_max);
  }
}

}  // namespace

void Meeting::watch(Poller& poller) const {
  listener_.watch(poller);
  waits_.watch(poller);
  if (outcome_)
    poller.wake_by(Clock::now() < open_until_ ? open_until_ : concluded_ + kMaxDelivery);
}

void Meeting::admit(const Poller& poller) try {
  for (Listener::Guest& guest : listener_.admit(&poller)) {
    if (visitors_.size() >= size_t{kMaxRanks} * 2) break;
    visitors_.emplace(arrivals_,
                      Visitor{{std::move(guest.socket), guest.local, kMaxJoinBytes}, {}});
    waits_.wake(arrivals_++);
  }
} catch (const Error& error) {
  // Those that are told will leave, which makes room for the rest to be told.
  fail({error.code(), text("in the process that made the unique id, {}", error.what())});
}

void Meeting::serve(const Poller& poller) {
  admit(poller);
  for (const uint32_t key : waits_.take()) {
    const auto found = visitors_.find(key);
    if (found == visitors_.end()) continue;
    tend(found->second);
    await(key, found->second);
    if (!found->second.channel.ended().empty()) visitors_.erase(found);
  }
}

void Meeting::tend(Visitor& visitor) {
  Channel& channel = visitor.channel;
  channel.flush();
  try {
    if (const std::optional<Frame> frame = channel.receive()) hear(visitor, *frame);
  } catch (const Error& error) {
    fail(error);
  }
  // One that never joined is a connection that lost its race.
  if (!channel.ended().empty() && visitor.claim) {
    fail({rfRemoteError,
          text("rank {} {} while the ranks were meeting", visitor.claim->rank, channel.ended())});
  }
}

void Meeting::await(uint32_t key, const Visitor& visitor) {
  if (visitor.channel.flushed()) {
    unflushed_.erase(key);
  } else {
    unflushed_.insert(key);
  }
  if (!visitor.channel.ended().empty()) return;
  Poller wait;
  visitor.channel.watch(wait);
  waits_.add(key, wait);
}

void Meeting::hear(Visitor& visitor, const Frame& frame) {
  if (frame.kind == Kind::Join && !visitor.claim) {
    enrol(visitor, frame.body);
    return;
  }
  if (frame.kind == Kind::Excuse && !visitor.claim) {
    Reader reader(frame.body);
    const auto claim = reader.get<Claim>();
    excuse(claim, read_error(reader));
    return;
  }
  if (!visitor.claim) {
    visitor.channel.end("spoke out of turn");
    return;
  }
  if (outcome_) return;
  Reader reader(frame.body);
  if (frame.kind == Kind::Expired) {
    const std::string& trouble = listener_.trouble();
    rf::fail(
        rfTimeout,
        "{} didn't join within {} s; check that every rank starts and has the same unique id{}{}",
        rank_list(missing()), reader.get<double>(),
        trouble.empty() ? "" : "; where the id was made, ", trouble);
  }
  rf::fail(rfRemoteError, "rank {} gave up while the ranks were meeting: {}", visitor.claim->rank,
           read_error(reader).what());
}

void Meeting::count(const Claim& claim) {
  ++came_;
  expected_ = std::max(expected_, claim.ranks);
}

void Meeting::excuse(const Claim& claim, const Error& error) {
  count(claim);
  fail({rfSystemError, text("rank {} failed: {}", claim.rank, error.what())});
}

void Meeting::enrol(Visitor& visitor, const Bytes& body) {
  Reader reader(body);
  const auto claim = reader.get<Claim>();
  visitor.claim = claim;
  count(claim);
  if (outcome_ && outcome_->kind == Kind::Roster) {
    Writer verdict;
    write_error(verdict, {rfRemoteError,
                          "the ranks of this unique id have met already; an id "
                          "makes one communicator"});
    visitor.channel.send(Parcel(Kind::Verdict, verdict.take()));
    return;
  }
  if (outcome_) {
    visitor.channel.send(outcome_for(claim));
    return;
  }
  check_claim(claim);
  if (!first_) check_file_limit(claim.ranks);
  if (!first_) first_ = claim;
  check_agreement(*first_, claim);
  if (!members_.emplace(claim.rank, read_member(reader)).second) {
    rf::fail(rfMismatch, "two callers claim rank {} of {}; give each its own rank", claim.rank,
             claim.ranks);
  }
  if (std::ssize(members_) < claim.ranks) return;
  std::vector<Member> members;
  for (const auto& [rank, member] : members_) members.push_back(member);
  check_reachable(members, -1);
  Writer roster;
  for (const Member& member : members) write_member(roster, member);
  conclude(Parcel(Kind::Roster, roster.take()), 0s);
}

void Meeting::fail(const Error& error) {
  if (outcome_) return;
  Writer verdict;
  write_error(verdict, error);
  // Ranks start at slightly different times, and each should learn the cause.
  Clock::duration linger = 500ms;
  if (error.code() == rfMismatch) linger = kLatecomerWait;
  if (error.code() == rfSystemError) linger = kLongLinger;
  if (error.code() == rfTimeout) linger = 0s;
  conclude(Parcel(Kind::Verdict, verdict.take()), linger);
}

void Meeting::conclude(Parcel outcome, Clock::duration linger) {
  outcome_ = std::move(outcome);
  concluded_ = Clock::now();
  open_until_ = concluded_ + linger;
  for (auto& [key, visitor] : visitors_) {
    if (!visitor.claim) continue;
    visitor.channel.send(outcome_for(*visitor.claim));
    if (!visitor.channel.flushed()) await(key, visitor);
  }
}

Parcel Meeting::outcome_for(const Claim& claim) const {
  if (outcome_->kind != Kind::Roster || claim.rank == 0 || !leader_hands_out_roster(claim.ranks)) {
    return {outcome_->kind, outcome_->body};
  }
  Writer leader;
  write_member(leader, members_.at(0));
  return Parcel(Kind::Leader, leader.take());
}

bool Meeting::over() const {
  if (!outcome_) return false;
  const Clock::time_point now = Clock::now();
  if (now < open_until_ && came_ < std::max(expected_, 1)) return false;
  return unflushed_.empty() || now >= concluded_ + kMaxDelivery;
}

std::vector<int> Meeting::missing() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < expected_; ++rank) {
    if (!members_.contains(rank)) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace rf
