// Does a task's arithmetic on each part of its message where the network delivers it, which saves
// the copy to a slot. The task still signals in its turn.
#pragma once

#include "executor/cpu/mover.hpp"

namespace rf::cpu {

class Arrivals {
 public:
  Arrivals(const ExecutorSetup& setup, const Call& call, Handshake& handshake,
           const ZeroCopySend& zero_copy_send, Mover& mover);

  struct Part {
    int peer;
    uint32_t slot;  ///< among those of its queue
    uint32_t offset;
    std::span<const std::byte> bytes;
  };

  /// As Receiver::take, for the channel that stands at `cursor`.
  bool take(const Part& part, Cursor cursor);

 private:
  bool can_run_early(const Task& task, const Operand& arriving, bool current);
  bool move_part(const Task& task, const Operand& arriving, const Part& part);

  std::span<const Connection> connections_;
  const Call& call_;
  Handshake& handshake_;
  const ZeroCopySend& zero_copy_send_;
  Mover& mover_;
  Attempt trial_;  ///< with room for every link, so that `take` never allocates
};

}  // namespace rf::cpu
