// A checked call, ready for an executor. Its buffers are spans that only the tracker can make.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "executor/pair_transfer.hpp"
#include "schedule/schedule.hpp"
#include "tracker/tracker.hpp"

namespace rf {

/// A send or a receive. With this rank itself, the two become one Transfer that has a `target`.
struct Transfer {
  int peer = -1;
  Signature signature;
  CheckedSpan buffer;
  CheckedSpan target;
  uint64_t exposed = locator::kStaged;  ///< by which the network reaches `buffer`
  bool buffered = false;                ///< see PairTransfer::buffered

  [[nodiscard]] bool sends() const { return signature.collective() == Collective::Send; }
};

/// The transfers with one peer in one direction, in order.
using Transfers = std::vector<Transfer>;

bool overlap(const CheckedSpan& a, const CheckedSpan& b);

/// `connection` is to its peer, unless that is `rank`.
PairTransfer as_pair_transfer(const Transfer& transfer, int rank, Connection connection,
                              const InboxLayout& layout);
/// How many pair queues have a stripe of any of them.
uint32_t pair_queues_for(const Transfers& transfers, int rank, const Connection& connection,
                         const InboxLayout& layout);

/// Pairs up those with `rank` itself. Throws if they don't match, or name too many peers.
std::vector<Transfers> arrange_peer_queues(std::vector<Transfer> transfers, int rank);

struct Stage;

/// A collective, a stage, or else a send/receive: sends and receives that all run at once.
struct Job {
  Signature signature;
  Shape shape;
  bool scheduled = false;  ///< if not, comparing signatures is all there is to do
  /// The schedule overwrites what an earlier step of this rank reads, with no message in between,
  /// so steps must not overlap.
  bool serial = false;
  CheckedSpan input;
  CheckedSpan output;
  /// By which this node's ranks reach the input and the output, and by which the network does.
  std::array<uint64_t, 2> locators{locator::kStaged, locator::kStaged};
  std::array<uint64_t, 2> exposed{locator::kStaged, locator::kStaged};
  uint64_t scalar = 0;
  CheckedSpan scalar_in_memory;

  std::vector<Transfers> peer_queues;
  std::shared_ptr<const Stage> stage;
  bool by_all_ranks = true;  ///< false for the user's own sends and receives, and for a stage

  void* stream = nullptr;
  std::vector<void*> other_streams;  ///< which a send/receive also belongs to

  [[nodiscard]] bool is_send_recv() const { return !peer_queues.empty(); }
  [[nodiscard]] bool offers_buffers() const { return locators[0] != locator::kStaged; }
  /// What peers on other nodes are offered: see Operand::is_result. A short call doesn't wait for
  /// their offers before it sends.
  [[nodiscard]] uint64_t remote_offer() const {
    constexpr uint64_t kLeastBytes = 256 << 10;
    const bool worth_it = spreads_results(signature.collective()) && output.size() >= kLeastBytes;
    return worth_it && locator::names_window(exposed[1]) ? exposed[1] : locator::kStaged;
  }
};

}  // namespace rf
