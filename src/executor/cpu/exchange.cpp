#include "executor/cpu/exchange.hpp"

#include <algorithm>

#include "base/copy.hpp"

namespace rf::cpu {

ExchangeRunner::Pair& ExchangeRunner::pair_with(int peer) {
  if (const auto found = pairs_.find(peer); found != pairs_.end()) return found->second;
  Pair pair;
  pair.link = setup_.links.pair_link(peer);
  if (const int link = setup_.links.link_to(peer); link >= 0)
    pair.bell = setup_.links.peer_bell(link);
  for (uint32_t queue = 0; queue < setup_.sizing.layout.pair_queues; ++queue) {
    pair.queues.emplace_back(pair.link, setup_.sizing.layout, queue);
  }
  return pairs_.emplace(peer, std::move(pair)).first->second;
}

void ExchangeRunner::begin(const Job& job) {
  cursors_.clear();
  for (const Lane& lane : job.lanes) {
    cursors_.push_back({lane, lane[0].peer == setup_.rank ? nullptr : &pair_with(lane[0].peer)});
  }
}

FaultReport ExchangeRunner::fault(Fault kind, int peer) const {
  for (const Cursor& cursor : cursors_) {
    if (cursor.rest[0].peer == peer) return {kind, peer, cursor.note, cursor.rest[0].signature, {}};
  }
  return {kind, peer, 0, {}, {}};
}

void ExchangeRunner::advance(Attempt& attempt) {
  for (Cursor& cursor : cursors_) {
    const Transfer& transfer = cursor.rest[0];
    if (cursor.pair != nullptr) {
      const bool matched = match(cursor, attempt);
      // A send goes ahead of the peer's note, into slots. A receive keeps its buffer as it is.
      const bool moved_all = (matched || transfer.sends()) && move(cursor, attempt);
      if (!matched || !moved_all) {
        attempt.awaited.push_back(transfer.peer);
        attempt.for_note |= !matched;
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

bool ExchangeRunner::match(Cursor& cursor, Attempt& attempt) const {
  if (cursor.matched) return true;
  const Transfer& transfer = cursor.rest[0];
  Pair& pair = *cursor.pair;
  const uint64_t start = setup_.sizing.layout.start;
  const NoteKind mine = transfer.sends() ? NoteKind::Send : NoteKind::Recv;
  const NoteKind theirs = transfer.sends() ? NoteKind::Recv : NoteKind::Send;
  if (cursor.note == 0) {
    cursor.note = ++(transfer.sends() ? pair.sends : pair.receives);
    post_note(pair.link, mine, start + cursor.note, {transfer.signature});
    ring(pair.bell, crowded_);
  }
  const auto note = read_note(pair.link, theirs, start + cursor.note);
  if (!note) return false;
  cursor.matched = note->signature == transfer.signature.counterpart();
  if (!cursor.matched) {
    attempt.fault = {Fault::Mismatch, transfer.peer, cursor.note, transfer.signature,
                     note->signature};
  }
  attempt.moved = true;
  return cursor.matched;
}

/// Moves at most one message. Returns whether the last has been moved.
bool ExchangeRunner::move(Cursor& cursor, Attempt& attempt) const {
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
  ring(pair.bell, crowded_);
  ++cursor.messages;
  attempt.moved = true;
  return at + bytes == transfer.buffer.size();
}

}  // namespace rf::cpu
