#include "executor/job.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "executor/program.hpp"

namespace rf {
namespace {

Transfers pair_with_self(Transfers sends, const Transfers& receives) {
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

uint32_t pair_queues_for(const Transfers& transfers, const InboxLayout& layout) {
  size_t longest = 1;
  for (const Transfer& transfer : transfers) longest = std::max(longest, transfer.buffer.size());
  return static_cast<uint32_t>(
      std::min<size_t>(ceil_div<size_t>(longest, layout.slot_bytes), layout.pair_queues));
}

PairTransfer as_pair_transfer(const Transfer& transfer, int rank, Connection connection) {
  const bool local = transfer.peer == rank;
  if (local) connection = {nullptr, transfer.target.data(), nullptr, nullptr, nullptr, rank, 0};
  return {transfer.buffer.data(), transfer.signature, connection, transfer.exposed, 0,
          local ? 1U : 0U};
}

std::vector<Transfers> arrange_peer_queues(const std::vector<Transfer>& transfers, int rank) {
  std::map<int, std::array<Transfers, 2>> by_peer;
  for (const Transfer& transfer : transfers) {
    by_peer[transfer.peer][transfer.sends() ? 0 : 1].push_back(transfer);
  }
  std::vector<Transfers> peer_queues;
  if (auto self = by_peer.extract(rank)) {
    peer_queues.push_back(pair_with_self(std::move(self.mapped()[0]), self.mapped()[1]));
  }
  if (by_peer.size() > kMaxSendRecvPeers) {
    fail(rfInvalidUsage, "a group sends to or receives from {} ranks; the limit is {}",
         by_peer.size(), kMaxSendRecvPeers);
  }
  for (auto& [peer, directions] : by_peer) {
    for (Transfers& peer_queue : directions) {
      if (!peer_queue.empty()) peer_queues.push_back(std::move(peer_queue));
    }
  }
  return peer_queues;
}

}  // namespace rf
