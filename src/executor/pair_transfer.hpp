// A send or a receive as a PeerQueue takes it, and what is counted between them.
#pragma once

#include "executor/signature.hpp"
#include "transport/connection.hpp"

namespace rf {

/// A send, a receive, or a copy to this rank itself, whose target is `connection.out`.
struct PairTransfer {
  std::byte* buffer;
  Signature signature;
  Connection connection;
  uint64_t exposed;  ///< the locator by which the network reaches the buffer, or locator::kStaged
  uint64_t stripe_bytes;
  uint32_t next;  ///< the following one with this peer in this direction, or 0
  bool local;
  bool buffered;  ///< a send that may end before its receive has begun
};

/// Of one pair queue, with one peer in one direction.
struct PairCounts {
  uint32_t headers;
  uint32_t messages;
};

/// A shorter message is copied to its slot, so that its call needn't wait until it has left.
inline constexpr uint32_t kLeastSentZeroCopy = 16 << 10;

/// Whether the network may come to use the buffer itself.
inline bool lends_to_network(const PairTransfer& transfer) {
  return !transfer.local && transfer.connection.out == nullptr &&
         transfer.exposed != locator::kStaged;
}

}  // namespace rf
