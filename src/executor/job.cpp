#include "executor/job.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "executor/program.hpp"

namespace rf {
namespace {

PeerQueue pair_with_self(PeerQueue sends, const PeerQueue& receives) {
  if (sends.size() != receives.size()) {
    fail(rfInvalidUsage,
         "{} sends to this rank itself meet {} receives; put each with its receive in one group",
         sends.size(), receives.size());
  }
  for (size_t i = 0; i < sends.size(); ++i) {
    const Signature& sent = sends[i].signature;
    const Signature& wanted = receives[i].signature;
    if (!(sent.counterpart() == wanted)) {
      fail(rfMismatch, "Send ({} x {}) to this rank itself doesn't match its Recv ({} x {})",
           sent.count, name(sent.type()), wanted.count, name(wanted.type()));
    }
    if (overlap(sends[i].buffer, receives[i].buffer) &&
        sends[i].buffer.data() != receives[i].buffer.data()) {
      fail(rfInvalidBuffer, "the buffers of a Send to this rank itself and of its Recv overlap");
    }
    sends[i].target = receives[i].buffer;
  }
  return sends;
}

}  // namespace

bool overlap(const CheckedSpan& a, const CheckedSpan& b) {
  return a.size() != 0 && b.size() != 0 && std::less()(a.data(), b.data() + b.size()) &&
         std::less()(b.data(), a.data() + a.size());
}

std::vector<PeerQueue> arrange_peer_queues(const std::vector<Transfer>& transfers, int rank) {
  std::map<int, std::array<PeerQueue, 2>> by_peer;
  for (const Transfer& transfer : transfers) {
    by_peer[transfer.peer][transfer.sends() ? 0 : 1].push_back(transfer);
  }
  std::vector<PeerQueue> peer_queues;
  if (auto self = by_peer.extract(rank)) {
    peer_queues.push_back(pair_with_self(std::move(self.mapped()[0]), self.mapped()[1]));
  }
  if (by_peer.size() > kMaxSendRecvPeers) {
    fail(rfInvalidUsage, "a group sends to or receives from {} ranks; the limit is {}",
         by_peer.size(), kMaxSendRecvPeers);
  }
  for (auto& [peer, directions] : by_peer) {
    for (PeerQueue& peer_queue : directions) {
      if (!peer_queue.empty()) peer_queues.push_back(std::move(peer_queue));
    }
  }
  return peer_queues;
}

}  // namespace rf
