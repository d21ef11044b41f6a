#include "executor/cpu/send_recv.hpp"

#include <algorithm>

#include "base/copy.hpp"

namespace rf::cpu {

SendRecvRunner::Pair& SendRecvRunner::pair_with(int peer) {
  if (const auto found = pairs_.find(peer); found != pairs_.end()) return found->second;
  Pair pair;
  if (peer != setup_.rank) pair.connection = setup_.links.connection_to(peer);
  if (const int link = setup_.links.link_to(peer); link >= 0) {
    pair.doorbell = setup_.links.peer_doorbell(link);
  }
  return pairs_.emplace(peer, pair).first->second;
}

void SendRecvRunner::begin(const Job& job) {
  cursors_.clear();
  for (const Transfers& transfers : job.peer_queues) {
    Pair& pair = pair_with(transfers[0].peer);
    auto& counts = pair.counts[transfers[0].sends() ? 0 : 1];
    const uint32_t queues = pair_queues_for(transfers, setup_.rank, pair.connection, port_.layout);
    for (uint32_t queue = 0; queue < queues; ++queue) {
      cursors_.push_back({transfers, &pair, &counts[queue], {port_, queue, 1}, false});
    }
  }
}

FaultReport SendRecvRunner::fault(Fault kind, int peer) const {
  for (const Cursor& cursor : cursors_) {
    if (cursor.rest[0].peer == peer) return {kind, peer, 0, cursor.rest[0].signature, {}};
  }
  return {kind, peer, 0, {}, {}};
}

void SendRecvRunner::advance(Attempt& attempt) {
  constexpr size_t kMostRequestsEach = 4;
  for (size_t done = 0; Cursor& cursor : cursors_) {
    advance(cursor, attempt);
    // Nobody else pops meanwhile.
    if (++done % (RequestQueue::kEntries / kMostRequestsEach) == 0 && port_.requests != nullptr) {
      setup_.links.network()->send();
    }
  }
  std::erase_if(cursors_, [](const Cursor& cursor) { return cursor.rest.empty(); });
  attempt.done = cursors_.empty();
}

/// Moves at most one message.
void SendRecvRunner::advance(Cursor& cursor, Attempt& attempt) const {
  const Transfer& transfer = cursor.rest[0];
  PeerQueue<true>& queue = cursor.queue;
  const bool begins = !std::exchange(cursor.begun, true);
  if (begins) {
    queue.prepare(as_pair_transfer(transfer, setup_.rank, cursor.pair->connection, port_.layout),
                  *cursor.counts);
    queue.begin();
  }
  const bool was_matched = queue.matched();
  Move move{};
  const bool moves = queue.look(move);
  if (moves) {
    if (move.bytes != 0 && move.target != move.source)
      copy_bytes(move.target, move.source, move.bytes);
    queue.moved();
  }
  if (begins || moves) ring(cursor.pair->doorbell, setup_.crowded);
  attempt.moved |= moves || queue.matched() != was_matched;

  if (queue.mismatched()) {
    attempt.fault = {Fault::Mismatch, transfer.peer, 0, transfer.signature, queue.theirs()};
  } else if (queue.finished()) {
    *cursor.counts = queue.counts();
    cursor.rest = cursor.rest.subspan(1);
    cursor.begun = false;
    attempt.moved = true;
  } else if (transfer.peer != setup_.rank) {
    attempt.awaited.push_back(transfer.peer);
    attempt.for_header |= !queue.matched();
  }
}

void SendRecvRunner::quit() const {
  if (std::ranges::any_of(cursors_, [&](const Cursor& cursor) {
        return cursor.begun && lends_to_network(cursor.queue.transfer());
      })) {
    setup_.links.network()->halt();
  }
}

}  // namespace rf::cpu
