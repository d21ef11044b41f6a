#include "bootstrap/mesh.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <utility>

#include "bootstrap/dispatcher.hpp"
#include "bootstrap/gathering.hpp"
#include "bootstrap/join.hpp"
#include "bootstrap/rendezvous.hpp"

namespace rf {
namespace {

// What starts a member's entry in Mesh::meet_again: a Member follows, or an error.
constexpr uint8_t kPresent = 0;
constexpr uint8_t kExcused = 1;

Member introduce(const Listener& listener, const Introduction& self) {
  if (self.info.size() > kMaxPeerInfoBytes) {
    fail(rfInternalError, "this rank's peer info has {} bytes; the limit is {}", self.info.size(),
         kMaxPeerInfoBytes);
  }
  return {listener.endpoint(), this_process(), self.info, listener.trouble()};
}

void check_message_size(const Bytes& body) {
  if (body.size() > kMaxMessageBytes) {
    fail(rfInternalError, "a control message has {} bytes; the limit is {}", body.size(),
         kMaxMessageBytes);
  }
}

void check_members(std::span<const int> members, int rank, int ranks) {
  std::vector<int> sorted(members.begin(), members.end());
  std::ranges::sort(sorted);
  if (!std::ranges::binary_search(sorted, rank) || sorted.front() < 0 || sorted.back() >= ranks ||
      std::ranges::adjacent_find(sorted) != sorted.end()) {
    fail(rfInvalidArgument, "a group of {} must have distinct ranks below {}, rank {} among them",
         rank_list(members), ranks, rank);
  }
}

std::vector<Member> read_members(const std::vector<Bytes>& entries) {
  std::vector<Member> roster;
  roster.reserve(entries.size());
  for (const Bytes& entry : entries) {
    Reader reader(entry);
    roster.push_back(read_member(reader));
  }
  return roster;
}

/// Takes the roster from rank 0 to all others, each of which needs it to reach those below it.
void spread_roster(Dispatcher& dispatcher, const Deadline& deadline) {
  std::vector<int> everyone(dispatcher.ranks());
  std::iota(everyone.begin(), everyone.end(), 0);
  Gathering gathering(dispatcher, everyone, {}, deadline);
  if (dispatcher.rank() != 0) {
    dispatcher.set_roster(read_members(gathering.await_values().value()));
    gathering.pass_on();
    return;
  }
  std::vector<Bytes> entries;
  entries.reserve(everyone.size());
  for (const int rank : everyone) {
    Writer entry;
    write_member(entry, dispatcher.member(rank));
    entries.push_back(entry.take());
  }
  gathering.hand_out(entries);
}

Fd duplicate(int fd) {
  for (;;) {
    Fd copy(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (copy) {
      keep_room_above(copy.get());
      return copy;
    }
    if (errno != EMFILE || !raise_file_limit()) fail_errno("duplicating a file descriptor");
  }
}

}  // namespace

class Mesh::State : public Dispatcher {
 public:
  using Dispatcher::Dispatcher;

  /// Fills in `member`, which is what the others need to reach it.
  static std::unique_ptr<State> open(const Introduction& self, const Claim& claim, Member& member) {
    Listener listener(self.interfaces);
    member = introduce(listener, self);
    return std::make_unique<State>(std::move(listener), claim.rank, claim.ranks);
  }

  [[nodiscard]] bool inherited() const { return generation_ != fork_generation(); }

  Gathering::Key next_key(std::span<const int> members, uint64_t occasion) {
    const uint64_t list = hash_bytes(std::as_bytes(members)) + occasion;
    const std::scoped_lock lock(counts_mutex_);
    return {list, counts_[list]++};
  }

 private:
  uint32_t generation_ = fork_generation();
  std::mutex counts_mutex_;
  std::map<uint64_t, uint64_t> counts_;
};

Mesh::Mesh(std::unique_ptr<State> state) : state_(std::move(state)) {}

Mesh::~Mesh() {
  // A forked child has neither the thread nor the sockets, and the locks may be held for ever.
  if (state_->inherited()) std::ignore = state_.release();
}

std::unique_ptr<Mesh> Mesh::meet(const rfUniqueId& id, int rank, int ranks,
                                 const Introduction& self, const Deadline& deadline) {
  const Claim claim{.rank = rank, .ranks = ranks};
  check_claim(claim);
  const Endpoint server = read_unique_id(id);
  serve_if_named(server, rank);
  Member member;
  std::unique_ptr<State> state;
  try {
    state = State::open(self, claim, member);
    const bool local = server.host == member.endpoint.host;
    require_descriptors("joining the other ranks", local ? 1 : server.all_addresses().size());
  } catch (...) {
    state.reset();  // the excuse needs its descriptors
    excuse_from_rendezvous(server, claim);
    throw;
  }
  std::vector<Member> roster = join_rendezvous(server, claim, member, deadline);
  roster.resize(ranks);
  roster[rank] = member;
  state->set_timeout(deadline.seconds());
  state->set_roster(std::move(roster));
  if (leader_hands_out_roster(ranks)) spread_roster(*state, deadline);
  return std::unique_ptr<Mesh>(new Mesh(std::move(state)));
}

std::unique_ptr<Mesh> Mesh::meet(rfAllGatherFn all_gather, void* context, int rank, int ranks,
                                 const Introduction& self) {
  const Claim claim{.rank = rank, .ranks = ranks};
  check_claim(claim);
  std::unique_ptr<State> state;
  std::vector<Member> roster = join_by_all_gather(all_gather, context, claim, [&] {
    Member member;
    state = State::open(self, claim, member);
    return member;
  });
  state->set_roster(std::move(roster));
  return std::unique_ptr<Mesh>(new Mesh(std::move(state)));
}

void Mesh::excuse(const rfUniqueId& id, int rank, int ranks) {
  const Error error = current_error();
  Endpoint server;
  try {
    server = read_unique_id(id);
    if (ranks > 1) serve_if_named(server, rank);
  } catch (const Error&) {
    throw Error(error);  // nobody waits at such an id
  }
  if (ranks > 1) excuse_from_rendezvous(server, {.rank = rank, .ranks = ranks});
  throw;
}

void Mesh::excuse(rfAllGatherFn all_gather, void* context, int rank, int ranks) {
  join_by_all_gather(all_gather, context, {.rank = rank, .ranks = ranks},
                     []() -> Member { throw; });
  throw;
}

std::unique_ptr<Mesh> Mesh::meet_again(std::span<const int> members, const Introduction& self,
                                       const Deadline& deadline, Occasion occasion) {
  check_members(members, rank(), ranks());
  const Claim claim{.rank = static_cast<int>(std::ranges::find(members, rank()) - members.begin()),
                    .ranks = static_cast<int>(members.size())};
  std::unique_ptr<State> state;
  std::optional<Error> own_error;
  Writer entry;
  try {
    Member member;
    state = State::open(self, claim, member);
    write_member(entry.put(kPresent), member);
  } catch (...) {
    write_error(entry.put(kExcused), own_error.emplace(current_error()));
  }
  const std::vector<Bytes> entries = all_gather(members, entry.take(), deadline, occasion);
  if (own_error) throw Error(*own_error);

  std::vector<Member> roster;
  for (size_t place = 0; place < members.size(); ++place) {
    Reader reader(entries[place]);
    if (reader.get<uint8_t>() == kExcused) {
      fail(rfRemoteError, "rank {} failed: {}", members[place], read_error(reader).what());
    }
    roster.push_back(read_member(reader));
  }
  state->set_timeout(deadline.seconds());
  state->set_roster(std::move(roster));
  return std::unique_ptr<Mesh>(new Mesh(std::move(state)));
}

std::vector<Bytes> Mesh::all_gather(std::span<const int> members, const Bytes& value,
                                    const Deadline& deadline, Occasion occasion) {
  check_members(members, rank(), ranks());
  check_message_size(value);
  for (;;) {
    Gathering attempt(*state_, members, state_->next_key(members, occasion.name), deadline,
                      occasion.retried);
    if (auto values = attempt.run(value)) return std::move(*values);
  }
}

int Mesh::rank() const { return state_->rank(); }
int Mesh::ranks() const { return state_->ranks(); }
uint64_t Mesh::id() const { return state_->member(0).endpoint.name; }
const Bytes& Mesh::info(int rank) const { return state_->member(rank).info; }
uint64_t Mesh::host(int rank) const { return state_->member(rank).endpoint.host; }
uint64_t Mesh::process(int rank) const { return state_->member(rank).process; }

void Mesh::connect(std::span<const int> peers, const Deadline& deadline) {
  state_->set_timeout(deadline.seconds());
  state_->connect(peers, deadline);
}

void Mesh::send(int peer, Topic topic, const Bytes& body, int fd) {
  check_message_size(body);
  Parcel parcel(static_cast<Kind>(topic), body);
  if (fd >= 0) {
    if (host(peer) != host(rank())) {
      fail(rfInternalError, "a file descriptor cannot go to rank {}, on another host", peer);
    }
    parcel.fd = duplicate(fd);
  }
  state_->send(peer, std::move(parcel));
}

Message Mesh::receive(int peer, Topic topic, const Deadline& deadline) {
  return state_->receive(peer, topic, deadline);
}

void Mesh::on_message(Topic topic, std::function<void(Message)> handler) {
  state_->on_message(topic, std::move(handler));
}

void Mesh::on_loss(std::function<void(const Loss&)> handler) {
  state_->on_loss(std::move(handler));
}

void Mesh::on_breakdown(std::function<void(const Error&)> handler) {
  state_->on_breakdown(std::move(handler));
}

std::optional<Mesh::Loss> Mesh::loss(int peer) const { return state_->loss(peer); }

std::optional<Address> Mesh::route(int peer) { return state_->route(peer); }

}  // namespace rf
