#include "transport/network/peers.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "bootstrap/process.hpp"
#include "platform/side.hpp"

namespace rf {
namespace {

/// What ranks say on Topic::Network.
enum class Word : uint8_t { Greeting, Closed, Broken, Ping, Pong };

constexpr std::chrono::seconds kClosedWordWait{1};
/// A living peer's mesh thread answers at once, however slow its rank or long its queue of data.
constexpr std::chrono::seconds kStoppedAfter{2};
constexpr std::chrono::milliseconds kPingInterval{100};
/// Both ends may dial, before one of the two connections is dropped.
constexpr size_t kDescriptorsPerStream = 2;
constexpr size_t kMaxAddressBytes = 65536;
constexpr size_t kMaxCauseBytes = 1024;

Bytes terms_of(const InboxLayout& layout, bool neighbour) {
  return Writer()
      .put(neighbour ? layout.channels : 0)
      .put(layout.pair_queues)
      .put(layout.slot_bytes)
      .put(layout.start)
      .take();
}

bool from_neighbour(const Bytes& terms) { return Reader(terms).get<uint32_t>() != 0; }

}  // namespace

void Peers::open(const ConnectionMemory& memory, const InboxLayout& layout, bool neighbour) {
  const int rank = memory.connection.peer;
  Peer& peer = peers_[rank];
  if (peer.memory != nullptr) fail(rfInternalError, "the link to rank {} is open already", rank);
  peer.memory = &memory;
  peer.layout = layout;
  peer.neighbour = neighbour;
  unrouted_.insert(rank);
}

void Peers::hear(const Message& message) {
  Reader reader(message.body);
  const auto word = reader.get<Word>();
  Peer& peer = peers_[message.from];
  if (peer.over) return;
  if (word == Word::Closed) {
    end(message.from, peer, "it has closed the link");
  } else if (word == Word::Ping) {
    mesh_.send(message.from, Topic::Network, Writer().put(Word::Pong).take());
  } else if (word == Word::Pong) {
    peer.pinged_at.reset();
    peer.ping_at.reset();
  } else if (word == Word::Broken) {
    report(message.from, peer,
           "it reports: " + reader.get_list<std::string>().substr(0, kMaxCauseBytes));
  } else if (word == Word::Greeting && !peer.theirs) {
    Greeting greeting{reader.get<uint64_t>(), reader.get_list<Bytes>(), reader.get<uint32_t>(), {}};
    do {
      greeting.endpoints.push_back({reader.get_list<Bytes>(), reader.get_list<Bytes>()});
      const size_t bytes = greeting.endpoints.back().address.size();
      if (bytes == 0 || bytes > kMaxAddressBytes)
        fail(rfRemoteError, "a UCX address of {} bytes", bytes);
    } while (!reader.done());
    if (!from_neighbour(greeting.terms) && peer.memory == nullptr) callers_.push_back(message.from);
    peer.theirs = std::move(greeting);
    greeted_.push_back(message.from);
  } else {
    fail(rfRemoteError, "a word about its network link that is unknown or out of turn");
  }
}

bool Peers::introduce() {
  const auto attempt = [&](int rank, auto step) {
    Peer& peer = peers_.at(rank);
    try {
      return peer.over || step(peer);
    } catch (...) {
      report(rank, peer, current_error().what());
      return true;
    }
  };
  std::erase_if(unrouted_, [&](int rank) {
    return attempt(rank, [&](Peer& peer) {
      try {
        return greet(rank, peer);
      } catch (...) {
        options_.on_failure(current_error());  // the peer has had no part in it
        throw;
      }
    });
  });
  for (const int rank : std::exchange(greeted_, {})) {
    attempt(rank, [&](Peer& peer) {
      if (!peer.own.empty() && peer.theirs && peer.streams == 0) connect(rank, peer);
      return true;
    });
  }
  return !unrouted_.empty();
}

bool Peers::greet(int rank, Peer& peer) {
  std::string how;
  const std::vector<Workers::Member*> members = workers_.towards(rank, peer.memory->favoured, how);
  if (members.empty()) return false;
  require_descriptors("UCX", kDescriptorsPerStream * members.size());
  log(rfLogInfo, "rank {}: UCX {} reaches rank {} by {}", mesh_.rank(), ucx_version(), rank, how);
  const uint64_t secret = random_word();
  Writer greeting;
  greeting.put(Word::Greeting).put(secret).put_list(terms_of(peer.layout, peer.neighbour));
  greeting.put(peer.memory->slot_bytes);
  for (Workers::Member* member : members) {
    const EndpointInfo info = member->worker->add_peer(rank, *peer.memory, secret,
                                                       static_cast<uint32_t>(peer.layout.start));
    greeting.put_list(info.address).put_list(info.slots_key);
  }
  peer.own = members;
  mesh_.send(rank, Topic::Network, greeting.take());
  greeted_.push_back(rank);
  return true;
}

// Worker i of one end meets worker i of the other, as the rails of a fabric do.
void Peers::connect(int rank, Peer& peer) {
  const Greeting& theirs =
      *peer.theirs;  // NOLINT(bugprone-unchecked-optional-access): by the caller
  if (theirs.terms != terms_of(peer.layout, peer.neighbour) || theirs.slot_bytes == 0) {
    fail(rfMismatch, "its two ends differ in their slots; use the same settings on every rank");
  }
  const size_t streams = std::min(peer.own.size(), theirs.endpoints.size());
  for (size_t i = 0; i < streams; ++i) {
    peer.own[i]->worker->connect(rank, theirs.endpoints[i], theirs.secret);
    if (peer.own[i]->thread) peer.own[i]->thread->interrupt();
  }
  peer.streams = streams;
  // Pairs with PeerQueue::knows_slots.
  cpu::store_relaxed(peer.memory->agreed_slot_bytes(),
                     std::min(peer.memory->slot_bytes, theirs.slot_bytes));
  for (const NetworkRequest& request : std::exchange(peer.waiting, {})) route(request);
}

void Peers::route(const NetworkRequest& request) {
  const auto found = peers_.find(request.peer());
  if (found == peers_.end() || found->second.memory == nullptr) {
    fail(rfInternalError, "a request names rank {}, which has no link", request.peer());
  }
  Peer& peer = found->second;
  const uint32_t queue = request.queue();
  if (peer.over) {
    // Nothing reads its sources any more, and the peer may have left with all that it needed.
    if (request.kind() != NetworkRequest::Kind::Flush || peer.streams == 0) return;
  } else if (peer.streams == 0) {
    peer.waiting.push_back(request);
    return;
  }
  // The first channel and the first pair queue, which short calls use, share the first worker.
  const uint32_t pair_queues = peer.layout.pair_queues;
  const Workers::Member& member =
      *peer.own[(queue < pair_queues ? queue : queue - pair_queues) % peer.streams];
  member.worker->submit(request);
  if (member.thread) member.thread->wake();
}

void Peers::lose(const Worker::Events::Loss& loss) {
  Peer& peer = peers_.at(loss.peer);
  if (peer.over) return;
  if (loss.breach) return report(loss.peer, peer, loss.cause);
  if (peer.broken_at) return;
  peer.broken_at = Clock::now();
  peer.ending = loss.cause;
}

void Peers::tend(Clock::time_point now) {
  for (auto& [rank, peer] : peers_) {
    if (peer.over || peer.memory == nullptr) continue;
    if (const std::optional<Mesh::Loss> loss = mesh_.loss(rank)) {
      loss->goodbye ? end(rank, peer, "it " + loss->cause)
                    : report(rank, peer, "it " + loss->cause);
    } else if (peer.broken_at && now - *peer.broken_at >= kClosedWordWait) {
      report(rank, peer, std::string(peer.ending));
    }
  }
}

void Peers::end(int rank, Peer& peer, const std::string& cause) {
  peer.over = true;
  peer.ending = cause;
  for (Workers::Member* member : peer.own) member->worker->stop_sending(rank);
}

void Peers::report(int rank, Peer& peer, const std::string& cause) {
  end(rank, peer, cause);
  for (Workers::Member* member : peer.own) member->worker->close(rank);
  options_.on_broken(rank, cause);
  mesh_.send(rank, Topic::Network, Writer().put(Word::Broken).put_list(cause).take());
}

void Peers::close_all() {
  for (auto& [rank, peer] : peers_) {
    if (std::exchange(peer.over, true)) continue;
    peer.ending = "this rank has closed the link";
    try {
      mesh_.send(rank, Topic::Network, Writer().put(Word::Closed).take());
    } catch (...) {
      log(rfLogInfo, "cannot tell rank {} that its link is closed", rank);
    }
  }
}

size_t Peers::streams(int rank) const {
  const Peer& peer = peers_.at(rank);
  if (peer.over) {
    fail(rfRemoteError, "the network link to rank {} doesn't work: {}", rank, peer.ending);
  }
  return peer.streams;
}

bool Peers::has_stopped(int rank, Peer& peer, Clock::time_point now) {
  if (!peer.ping_at) peer.ping_at = now + kPingInterval;
  if (!peer.pinged_at && now >= *peer.ping_at) {
    mesh_.send(rank, Topic::Network, Writer().put(Word::Ping).take());
    peer.pinged_at = now;
  }
  return peer.pinged_at && now - *peer.pinged_at >= kStoppedAfter;
}

std::vector<int> Peers::awaited(Clock::time_point now) {
  std::vector<int> ranks;
  for (auto& [rank, peer] : peers_) {
    if (peer.over) continue;
    const auto all_have = [&own = peer.own, rank = rank](bool (Worker::*done)(int)) {
      return std::ranges::all_of(own,
                                 [&](const auto* member) { return (*member->worker.*done)(rank); });
    };
    // A broken link has lost what it held, unless the peer turns out to have closed it.
    const bool done = !peer.broken_at && peer.waiting.empty() &&
                      (all_have(&Worker::confirmed) ||
                       (all_have(&Worker::handed_over) && has_stopped(rank, peer, now)));
    if (!done) ranks.push_back(rank);
  }
  std::ranges::sort(ranks);
  return ranks;
}

}  // namespace rf
