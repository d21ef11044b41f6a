#include "support/call.hpp"

#include "base/text.hpp"
#include "support/random.hpp"

namespace rf::test {
namespace {

constexpr size_t kWidestGap = 2;

template <class Enum, size_t N>
const char* word(const std::array<const char*, N>& words, Enum value) {
  return words.at(static_cast<size_t>(value));
}

/// Blocks of uneven length, some empty, with gaps. They are sent in rank order and stored in the
/// reverse.
Role uneven_role(const Call& call, int rank, int ranks) {
  const auto draw = [&](int from, int to) { return mix(mix(call.seed, from), to); };
  const auto count = [&](int from, int to) {
    return draw(from, to) % 4 == 0 ? 0 : draw(from, to) / 4 % (call.count + 1);
  };
  const auto start = [&](int from, int to) {
    size_t at = 0;
    for (int before = 0; before < to; ++before) {
      at += count(from, before) + draw(before, from) % (kWidestGap + 1);
    }
    return at;
  };
  Role role;
  role.recv_starts.resize(ranks);
  for (int peer = 0; peer < ranks; ++peer) {
    role.send_counts.push_back(count(rank, peer));
    role.send_starts.push_back(start(rank, peer));
    role.recv_counts.push_back(count(peer, rank));
  }
  role.send_count = start(rank, ranks);
  for (int peer = ranks - 1; peer >= 0; --peer) {
    role.recv_starts[peer] = role.recv_count;
    role.results.push_back({role.recv_count, count(peer, rank), peer, start(peer, rank)});
    role.recv_count += count(peer, rank) + draw(rank, peer) % (kWidestGap + 1);
  }
  return role;
}

}  // namespace

const char* name(Memory memory) {
  return word(std::array{"plain", "rfMemAlloc", "registered", "by-rank"}, memory);
}

std::string Call::describe() const {
  constexpr std::array kKinds{"AllReduce", "Reduce",   "ReduceScatter", "Broadcast",
                              "AllGather", "AlltoAll", "AlltoAllv",     "Gather",
                              "Scatter",   "Barrier",  "Shift",         "Transfer"};
  return text("{} of {} x {}, {}, root {}, peer {}, {}, {} memory, {} data, stream {}, seed {}",
              word(kKinds, kind), count, format_of(type).name,
              reduces() ? word(std::array{"sum", "prod", "max", "min", "avg", "premulsum"}, op)
                        : "no operator",
              root, peer,
              word(std::array{"out of place", "in place", "in place by rank"}, in_place),
              name(memory), word(std::array{"exact", "rough", "marker"}, data), stream, seed);
}

Role role_of(const Call& call, int rank, int ranks) {
  const size_t one = call.count;
  const size_t all = one * ranks;
  const size_t own = one * rank;
  const bool is_root = rank == call.root;
  Role role;
  const auto receive = [&](int source, size_t first) {
    role.results.push_back({role.recv_count, one, source, first});
    role.recv_count += one;
  };
  const auto receive_from_all = [&](size_t first) {
    for (int source = 0; source < ranks; ++source) receive(source, first);
  };
  switch (call.kind) {
    case Kind::AllReduce:
    case Kind::Reduce:
      role.send_count = one;
      if (is_root || call.kind == Kind::AllReduce) receive(Segment::kReduced, 0);
      role.can_be_in_place = true;
      break;
    case Kind::ReduceScatter:
    case Kind::Scatter:
      role.send_count = is_root || call.reduces() ? all : 0;
      receive(call.reduces() ? Segment::kReduced : call.root, own);
      role.can_be_in_place = role.send_count > 0;
      role.recv_at = own;
      break;
    case Kind::Broadcast:
      role.send_count = is_root ? one : 0;
      receive(call.root, 0);
      role.can_be_in_place = true;
      break;
    case Kind::AllGather:
    case Kind::Gather:
      role.send_count = one;
      if (is_root || call.kind == Kind::AllGather) receive_from_all(0);
      role.can_be_in_place = role.recv_count > 0;
      role.send_at = own;
      break;
    case Kind::AlltoAll:
      role.send_count = all;
      receive_from_all(own);
      break;
    case Kind::AlltoAllv:
      return uneven_role(call, rank, ranks);
    case Kind::Barrier:
      break;
    case Kind::Shift:
      role.send_count = one;
      receive((rank + ranks - call.root) % ranks, 0);
      break;
    case Kind::Transfer:
      role.send_count = is_root ? one : 0;
      if (rank == call.peer) receive(call.root, 0);
      break;
  }
  return role;
}

size_t most_elements(const Call& call, int ranks) {
  switch (call.kind) {
    case Kind::AlltoAll:
    case Kind::AlltoAllv:
      return 2 * (call.count + kWidestGap) * ranks;
    case Kind::ReduceScatter:
    case Kind::AllGather:
    case Kind::Gather:
    case Kind::Scatter:
      return call.count * (ranks + 1);
    default:
      return 2 * call.count;
  }
}

}  // namespace rf::test
