// A graph may outlive its communicator, and be replayed. What its kernels read then stays until the
// graph is gone: they find the rank closed, poison their results, and say so.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "executor/status.hpp"

namespace rf {

struct Tombstone {
  std::weak_ptr<void> in_graphs;
  std::vector<std::shared_ptr<void>> kept;
  const Status* status;             ///< among them
  std::function<void()> on_replay;  ///< called once, on a thread of its own
};

void add_tombstone(Tombstone tombstone);
/// Frees those whose graphs are gone, which may wait for the GPU.
void sweep_tombstones();

}  // namespace rf
