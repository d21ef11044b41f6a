// Runs sends and receives on a CPU rank. Every peer queue moves when it can, so none blocks
// another.
#pragma once

#include <map>
#include <vector>

#include "executor/cpu/wires.hpp"
#include "executor/executor.hpp"

namespace rf::cpu {

class SendRecvRunner {
 public:
  SendRecvRunner(const ExecutorSetup& setup, bool crowded) : setup_(setup), crowded_(crowded) {}

  /// The job outlives the call.
  void begin(const Job& job);
  void advance(Attempt& attempt);
  /// About the transfer that waits for `peer`.
  [[nodiscard]] FaultReport fault(Fault kind, int peer) const;

 private:
  struct Pair {
    LinkEnds link{};
    SharedDoorbell* doorbell = nullptr;
    std::vector<Queue> queues;
    uint64_t sends = 0;
    uint64_t receives = 0;
  };
  struct Cursor {
    std::span<const Transfer> rest;
    Pair* pair = nullptr;  ///< null for this rank itself
    uint64_t header = 0;   ///< 0 until it is posted
    uint64_t messages = 0;
    bool matched = false;
  };

  Pair& pair_with(int peer);
  bool match(Cursor& cursor, Attempt& attempt) const;
  bool move(Cursor& cursor, Attempt& attempt) const;

  ExecutorSetup setup_;
  bool crowded_;
  std::map<int, Pair> pairs_;
  std::vector<Cursor> cursors_;
};

}  // namespace rf::cpu
