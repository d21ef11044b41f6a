// All ranks but the first of a large communicator, played by one child process over real sockets.
// They join, take part in one all-gather, and discard what they are sent.
#pragma once

#include <sys/types.h>

#include "bootstrap/mesh.hpp"
#include "bootstrap/protocol.hpp"

namespace rf::micro {

class SimulatedRanks {
 public:
  /// Each shows `info`. In the all-gather the first of every `node_ranks` brings `value`.
  SimulatedRanks(int ranks, const Bytes& info, int node_ranks, const Bytes& value);
  SimulatedRanks(const SimulatedRanks&) = delete;
  SimulatedRanks& operator=(const SimulatedRanks&) = delete;
  ~SimulatedRanks();

  void start(const rfUniqueId& id) const;
  /// Waits until they have read all that this process has sent them, and returns its bytes.
  uint64_t finish(Mesh& first, const Deadline& deadline) const;

 private:
  Fd pipe_;
  pid_t child_ = -1;
};

}  // namespace rf::micro
