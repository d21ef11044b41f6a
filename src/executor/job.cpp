#include "executor/job.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "executor/program.hpp"

namespace rf {
namespace {

Lane pair_with_self(Lane sends, const Lane& receives) {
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

std::vector<Lane> arrange_lanes(const std::vector<Transfer>& transfers, int rank) {
  std::map<int, std::array<Lane, 2>> by_peer;
  for (const Transfer& transfer : transfers) {
    by_peer[transfer.peer][transfer.sends() ? 0 : 1].push_back(transfer);
  }
  std::vector<Lane> lanes;
  if (auto self = by_peer.extract(rank)) {
    lanes.push_back(pair_with_self(std::move(self.mapped()[0]), self.mapped()[1]));
  }
  if (by_peer.size() > kMaxExchangePeers) {
    fail(rfInvalidUsage, "a group sends to or receives from {} ranks; the limit is {}",
         by_peer.size(), kMaxExchangePeers);
  }
  for (auto& [peer, directions] : by_peer) {
    for (Lane& lane : directions) {
      if (!lane.empty()) lanes.push_back(std::move(lane));
    }
  }
  return lanes;
}

}  // namespace rf
