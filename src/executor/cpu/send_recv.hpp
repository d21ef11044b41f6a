// Runs sends and receives on a CPU rank. Every peer queue moves when it can, so none blocks
// another.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "executor/cpu/attempt.hpp"
#include "executor/executor.hpp"
#include "executor/peer_queue.hpp"

namespace rf::cpu {

class SendRecvRunner {
 public:
  SendRecvRunner(const ExecutorSetup& setup, const Port& port) : setup_(setup), port_(port) {}

  /// The job outlives the call.
  void begin(const Job& job);
  void advance(Attempt& attempt);
  /// Gives the call up. Afterwards the network doesn't touch its buffers.
  void quit() const;
  /// About the transfer that waits for `peer`.
  [[nodiscard]] FaultReport fault(Fault kind, int peer) const;

 private:
  struct Pair {
    Connection connection{};
    SharedDoorbell* doorbell = nullptr;
    std::array<std::array<PairCounts, kMaxPairQueues>, 2> counts{};  ///< sends, then receives
  };
  struct Cursor {
    std::span<const Transfer> rest;
    Pair* pair;
    PairCounts* counts;
    PeerQueue<true> queue;
    bool begun;
  };

  Pair& pair_with(int peer);
  void advance(Cursor& cursor, Attempt& attempt) const;

  ExecutorSetup setup_;
  const Port& port_;
  std::map<int, Pair> pairs_;
  std::vector<Cursor> cursors_;
};

}  // namespace rf::cpu
