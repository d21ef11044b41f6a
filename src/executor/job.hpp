// A checked call, ready for an executor. Its buffers are spans that only the tracker can make.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "executor/signature.hpp"
#include "schedule/schedule.hpp"
#include "tracker/tracker.hpp"

namespace rf {

/// A send or a receive. With this rank itself, the two become one Transfer that has a `target`.
struct Transfer {
  int peer = -1;
  Signature signature;
  CheckedSpan buffer;
  CheckedSpan target;

  [[nodiscard]] bool sends() const { return signature.collective() == Collective::Send; }
};

/// The transfers with one peer in one direction, in order.
using PeerQueue = std::vector<Transfer>;

bool overlap(const CheckedSpan& a, const CheckedSpan& b);

/// Pairs up those with `rank` itself. Throws if they don't match, or name too many peers.
std::vector<PeerQueue> arrange_peer_queues(const std::vector<Transfer>& transfers, int rank);

/// A collective, or else a send/receive: sends and receives that all run at once.
struct Job {
  Signature signature;
  Shape shape;
  bool scheduled = false;  ///< if not, comparing signatures is all there is to do
  /// The schedule overwrites what an earlier step of this rank reads, with no message in between,
  /// so steps must not overlap.
  bool serial = false;
  CheckedSpan input;
  CheckedSpan output;
  std::array<uint64_t, 2> locators{locator::kStaged, locator::kStaged};
  uint32_t window_epoch = 0;
  uint64_t scalar = 0;
  CheckedSpan scalar_in_memory;

  std::vector<PeerQueue> peer_queues;
  bool by_all_ranks = true;  ///< false for the user's own sends and receives

  void* stream = nullptr;
  std::vector<void*> other_streams;  ///< which a send/receive also belongs to

  [[nodiscard]] bool is_send_recv() const { return !peer_queues.empty(); }
  [[nodiscard]] bool offers_buffers() const { return locators[0] != locator::kStaged; }
};

}  // namespace rf
