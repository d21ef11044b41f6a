#include "comm/agreement.hpp"

#include <algorithm>

namespace rf {
namespace {

/// A peer may come that much later than the timeout, from a wait that it ended.
constexpr std::chrono::seconds kLateness{3};
/// A longer rest means that this process didn't run.
constexpr std::chrono::milliseconds kLongestTick{100};

void put_ranks(Writer& writer, const std::set<int>& ranks) {
  writer.put_list(std::vector<int32_t>(ranks.begin(), ranks.end()));
}

std::set<int> get_ranks(Reader& reader, int count) {
  const auto listed = reader.get_list<std::vector<int32_t>>();
  std::set<int> ranks(listed.begin(), listed.end());
  if (!ranks.empty() && (*ranks.begin() < 0 || *ranks.rbegin() >= count)) {
    fail(rfRemoteError, "a peer named a rank that isn't among the {}", count);
  }
  return ranks;
}

}  // namespace

Agreement::Agreement(Mesh& mesh, Health& health, std::vector<int> neighbours,
                     double timeout_seconds)
    : mesh_(mesh),
      health_(health),
      neighbours_(std::move(neighbours)),
      longest_absence_(
          std::chrono::duration_cast<Age>(std::chrono::duration<double>(timeout_seconds)) +
          kLateness) {
  mesh_.on_message(Topic::Agreement, [this](const Message& message) { hear(message); });
}

Agreement::~Agreement() { mesh_.on_message(Topic::Agreement, {}); }

uint64_t Agreement::round() const {
  const std::scoped_lock lock(mutex_);
  return round_;
}

bool Agreement::vetoed() const {
  const std::scoped_lock lock(mutex_);
  return current_.vetoed || expelled_by_;
}

Agreement::Decision Agreement::agree(uint32_t flags, const std::function<void()>& check) {
  std::unique_lock lock(mutex_);
  if (current_.own_flags && !expelled_by_)
    fail(rfInvalidUsage, "an earlier agreement hasn't finished");
  current_.own_flags = flags;
  const uint64_t round = round_;
  for (Age age{}; round_ == round;) {
    if (expelled_by_) {
      fail(rfRemoteError, "rank {} has taken this rank for lost, and gone on without it",
           *expelled_by_);
    }
    suspects_.merge(health_.known_lost());
    suspects_.erase(mesh_.rank());
    const size_t suspects = suspects_.size();
    watch(advance(), age);
    if (round_ != round || suspects_.size() != suspects) continue;
    const Clock::time_point before = Clock::now();
    changed_.wait_for(lock, Deadline::kPollInterval);
    age += std::min<Age>(Clock::now() - before, kLongestTick);
    lock.unlock();
    check();
    lock.lock();
  }
  return decided_;
}

std::vector<int> Agreement::trusted_peers() const {
  std::vector<int> peers;
  for (int rank = 0; rank < mesh_.ranks(); ++rank) {
    if (rank != mesh_.rank() && !suspects_.contains(rank)) peers.push_back(rank);
  }
  return peers;
}

std::vector<int> Agreement::advance() {
  int leader = 0;
  while (suspects_.contains(leader)) ++leader;
  if (leader == mesh_.rank()) return lead();
  if (std::exchange(current_.voted_to, leader) != leader) send(leader, Step::Vote);
  return {leader};
}

std::vector<int> Agreement::lead() {
  const std::vector<int> peers = trusted_peers();
  const auto without = [&](bool Peer::* answer) {
    std::vector<int> late = peers;
    std::erase_if(late, [&](int rank) { return current_.peers[rank].*answer; });
    return late;
  };
  Proposal& proposal = current_.proposal;
  if (proposal.proposer != mesh_.rank()) {
    if (std::vector<int> late = without(&Peer::voted); !late.empty()) return late;
    if (proposal.proposer < 0) {
      proposal.decision = {current_.flags & current_.own_flags.value_or(0), suspects_};
    }
    proposal.proposer = mesh_.rank();
    const Bytes body = encode(Step::Proposal);
    for (const int peer : peers) mesh_.send(peer, Topic::Agreement, body);
  }
  if (std::vector<int> late = without(&Peer::accepted); !late.empty()) return late;
  decide();
  const Bytes body = encode(Step::Decided);
  for (int rank = 0; rank < mesh_.ranks(); ++rank) {
    if (rank != mesh_.rank()) mesh_.send(rank, Topic::Agreement, body);
  }
  return {};
}

void Agreement::watch(std::span<const int> awaited, Age age) {
  const Age silence = health_.longest_silence();
  for (const int rank : awaited) {
    Peer& peer = current_.peers[rank];
    if (peer.absent || mesh_.loss(rank) || (peer.asked && age - *peer.asked > silence)) {
      suspects_.insert(rank);
    } else if (!peer.asked && age >= peer.next_ping.value_or(age)) {
      send(rank, Step::Ping);
      peer.asked = age;
      peer.next_ping = age + silence / 4;
    }
  }
}

void Agreement::decide() {
  decided_ = std::move(current_.proposal.decision);
  current_ = {};
  ++round_;
  // A stopped rank must not wake to find only closed connections, and go on alone.
  for (const int peer : neighbours_) {
    if (decided_.lost.contains(peer)) send(peer, Step::Decided);
  }
}

Bytes Agreement::encode(Step step) const {
  Writer writer;
  writer.put(step).put(round_).put(static_cast<uint8_t>(current_.own_flags.has_value()));
  put_ranks(writer.put(current_.own_flags.value_or(UINT32_MAX)), suspects_);
  const Proposal& proposal = current_.proposal;
  put_ranks(writer.put(proposal.proposer).put(proposal.decision.flags), proposal.decision.lost);
  return writer.take();
}

void Agreement::send(int peer, Step step) const {
  mesh_.send(peer, Topic::Agreement, encode(step));
}

void Agreement::hear(const Message& message) {
  Reader reader(message.body);
  const auto step = reader.get<Step>();
  const auto round = reader.get<uint64_t>();
  const bool entered = reader.get<uint8_t>() != 0;
  const auto flags = reader.get<uint32_t>();
  std::set<int> suspects = get_ranks(reader, mesh_.ranks());
  Proposal proposal{reader.get<int>(), {reader.get<uint32_t>(), get_ranks(reader, mesh_.ranks())}};

  const std::scoped_lock lock(mutex_);
  const int from = message.from;
  const bool asks = step != Step::Pong && step != Step::Decided;
  changed_.notify_all();
  if (suspects_.contains(from)) {
    if (asks) send(from, Step::Pong);
    return;
  }
  if (suspects.contains(mesh_.rank())) expelled_by_ = expelled_by_.value_or(from);
  if (expelled_by_) return;  // it falls silent
  suspects_.merge(suspects);
  if (round < round_) {
    if (asks) send(from, Step::Decided);
    return;
  }
  if (round > round_) {
    if (current_.proposal.proposer < 0) fail(rfRemoteError, "a peer is an agreement ahead");
    decide();
  }

  Peer& peer = current_.peers[from];
  // Only its own word shows that: a rank that has called speaks to none but the leader.
  peer.absent |= !entered && peer.asked > longest_absence_;
  peer.asked.reset();
  current_.vetoed |= flags == 0;
  if (step == Step::Ping) send(from, Step::Pong);
  if (step == Step::Vote) {
    peer.voted = true;
    current_.flags &= flags;
  }
  if (step == Step::Vote || step == Step::Proposal) {
    if (proposal.proposer > current_.proposal.proposer) current_.proposal = std::move(proposal);
  }
  if (step == Step::Proposal) send(from, Step::Accepted);
  if (step == Step::Accepted) peer.accepted = true;
}

}  // namespace rf
