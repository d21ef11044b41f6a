#include "executor/job.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

#include "base/error.hpp"
#include "executor/program.hpp"

namespace rf {
namespace {

Transfers pair_with_self(Transfers sends, std::span<const Transfer> receives) {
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

/// A transfer that is to be buffered must spread over the queues, since each holds only its share.
uint64_t stripe_bytes(uint64_t bytes, bool remote, const InboxLayout& layout) {
  constexpr uint64_t kLeast = 16 << 10;
  constexpr uint64_t kLeastRemote = 64 << 10;  // each message costs system calls
  const uint64_t share = round_up<uint64_t>(ceil_div<uint64_t>(bytes, layout.pair_queues), 512);
  if (!remote) return std::max(share, kLeast);
  if (bytes > kBufferedNetworkBytes) return layout.slot_bytes;
  return std::min<uint64_t>(layout.slot_bytes, std::max(share, kLeastRemote));
}

}  // namespace

bool overlap(const CheckedSpan& a, const CheckedSpan& b) {
  return a.size() != 0 && b.size() != 0 && std::less()(a.data(), b.data() + b.size()) &&
         std::less()(b.data(), a.data() + a.size());
}

PairTransfer as_pair_transfer(const Transfer& transfer, int rank, Connection connection,
                              const InboxLayout& layout) {
  const bool local = transfer.peer == rank;
  if (local) connection = {nullptr, transfer.target.data(), nullptr, nullptr, nullptr, rank, 0};
  const bool remote = !local && connection.out == nullptr;
  return {.buffer = transfer.buffer.data(),
          .signature = transfer.signature,
          .connection = connection,
          .exposed = transfer.exposed,
          .stripe_bytes = stripe_bytes(transfer.buffer.size(), remote, layout),
          .next = 0,
          .local = local,
          .buffered = transfer.buffered};
}

uint32_t pair_queues_for(const Transfers& transfers, int rank, const Connection& connection,
                         const InboxLayout& layout) {
  const bool remote = transfers[0].peer != rank && connection.out == nullptr;
  uint64_t most = 1;
  for (const Transfer& transfer : transfers) {
    const uint64_t bytes = transfer.buffer.size();
    most = std::max(most, ceil_div(bytes, stripe_bytes(bytes, remote, layout)));
  }
  return static_cast<uint32_t>(std::min<uint64_t>(most, layout.pair_queues));
}

std::vector<Transfers> arrange_peer_queues(std::vector<Transfer> transfers, int rank) {
  std::ranges::stable_sort(transfers, {}, [&](const Transfer& transfer) {
    return std::tuple(transfer.peer != rank, transfer.peer, !transfer.sends());
  });
  std::vector<Transfers> peer_queues;
  peer_queues.reserve(std::min<size_t>(transfers.size(), size_t{2} * kMaxSendRecvPeers));
  size_t peers = 0;
  for (auto first = transfers.begin(); first != transfers.end();) {
    const int peer = first->peer;
    const auto end = std::find_if(first, transfers.end(),
                                  [&](const Transfer& transfer) { return transfer.peer != peer; });
    const auto receives = std::find_if_not(first, end, std::mem_fn(&Transfer::sends));
    if (peer == rank) {
      peer_queues.push_back(pair_with_self({first, receives}, {receives, end}));
    } else {
      ++peers;
      if (first != receives) peer_queues.emplace_back(first, receives);
      if (receives != end) peer_queues.emplace_back(receives, end);
    }
    first = end;
  }
  if (peers > kMaxSendRecvPeers) {
    fail(rfInvalidUsage, "a group sends to or receives from {} ranks; the limit is {}", peers,
         kMaxSendRecvPeers);
  }
  return peer_queues;
}

}  // namespace rf
