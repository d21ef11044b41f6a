#include "executor/cpu/send_recv.hpp"

#include <algorithm>

#include "base/copy.hpp"

namespace rf::cpu {

SendRecvRunner::Pair& SendRecvRunner::pair_with(int peer) {
  if (const auto found = pairs_.find(peer); found != pairs_.end()) return found->second;
  Pair pair;
  pair.link = setup_.links.pair_link(peer);
  if (const int link = setup_.links.link_to(peer); link >= 0)
    pair.doorbell = setup_.links.peer_doorbell(link);
  for (uint32_t queue = 0; queue < setup_.sizing.layout.pair_queues; ++queue) {
    pair.queues.emplace_back(pair.link, setup_.sizing.layout, queue);
  }
  return pairs_.emplace(peer, std::move(pair)).first->second;
}

void SendRecvRunner::begin(const Job& job) {
  cursors_.clear();
  for (const PeerQueue& peer_queue : job.peer_queues) {
    cursors_.push_back(
        {peer_queue, peer_queue[0].peer == setup_.rank ? nullptr : &pair_with(peer_queue[0].peer)});
  }
}

FaultReport SendRecvRunner::fault(Fault kind, int peer) const {
  for (const Cursor& cursor : cursors_) {
    if (cursor.rest[0].peer == peer)
      return {kind, peer, cursor.header, cursor.rest[0].signature, {}};
  }
  return {kind, peer, 0, {}, {}};
}

void SendRecvRunner::advance(Attempt& attempt) {
  for (Cursor& cursor : cursors_) {
    const Transfer& transfer = cursor.rest[0];
    if (cursor.pair != nullptr) {
      const bool matched = match(cursor, attempt);
      // A send goes ahead of the peer's header, into slots. A receive keeps its buffer as it is.
      const bool moved_all = (matched || transfer.sends()) && move(cursor, attempt);
      if (!matched || !moved_all) {
        attempt.awaited.push_back(transfer.peer);
        attempt.for_header |= !matched;
        continue;
      }
    } else if (transfer.buffer.data() != transfer.target.data() && transfer.buffer.size() != 0) {
      copy_bytes(transfer.target.data(), transfer.buffer.data(), transfer.buffer.size());
    }
    cursor = {cursor.rest.subspan(1), cursor.pair};
    attempt.moved = true;
  }
  std::erase_if(cursors_, [](const Cursor& cursor) { return cursor.rest.empty(); });
  attempt.done = cursors_.empty();
}

bool SendRecvRunner::match(Cursor& cursor, Attempt& attempt) const {
  if (cursor.matched) return true;
  const Transfer& transfer = cursor.rest[0];
  Pair& pair = *cursor.pair;
  const uint64_t start = setup_.sizing.layout.start;
  const HeaderKind mine = transfer.sends() ? HeaderKind::Send : HeaderKind::Recv;
  const HeaderKind theirs = transfer.sends() ? HeaderKind::Recv : HeaderKind::Send;
  if (cursor.header == 0) {
    cursor.header = ++(transfer.sends() ? pair.sends : pair.receives);
    post_header(pair.link, mine, start + cursor.header, {transfer.signature});
    ring(pair.doorbell, crowded_);
  }
  const auto header = read_header(pair.link, theirs, start + cursor.header);
  if (!header) return false;
  cursor.matched = header->signature == transfer.signature.counterpart();
  if (!cursor.matched) {
    attempt.fault = {Fault::Mismatch, transfer.peer, cursor.header, transfer.signature,
                     header->signature};
  }
  attempt.moved = true;
  return cursor.matched;
}

/// Moves at most one message. Returns whether the last has been moved.
bool SendRecvRunner::move(Cursor& cursor, Attempt& attempt) const {
  const Transfer& transfer = cursor.rest[0];
  const uint32_t slot_bytes = setup_.sizing.layout.slot_bytes;
  const uint64_t at = cursor.messages * slot_bytes;
  if (at >= transfer.buffer.size()) return true;
  const auto bytes =
      static_cast<uint32_t>(std::min<uint64_t>(slot_bytes, transfer.buffer.size() - at));
  Pair& pair = *cursor.pair;
  Queue& queue = pair.queues[cursor.messages % pair.queues.size()];
  if (transfer.sends()) {
    if (!queue.has_room()) return false;
    copy_bytes(queue.room(), transfer.buffer.data() + at, bytes);
    queue.send(bytes);
  } else {
    if (!queue.has_message()) return false;
    copy_bytes(transfer.buffer.data() + at, queue.message(), bytes);
    queue.consume();
  }
  ring(pair.doorbell, crowded_);
  ++cursor.messages;
  attempt.moved = true;
  return at + bytes == transfer.buffer.size();
}

}  // namespace rf::cpu
