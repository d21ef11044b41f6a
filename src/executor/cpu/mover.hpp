// Does a collective's tasks on a CPU rank: moves their bytes between buffers and slots, and counts
// their messages as sent and consumed.
#pragma once

#include <vector>

#include "executor/cpu/handshake.hpp"
#include "executor/cpu/loops.hpp"
#include "executor/cpu/zero_copy_send.hpp"

namespace rf::cpu {

class Mover {
 public:
  /// Up to `most` bytes of a task's tiles, from `begin` on.
  struct Range {
    uint32_t begin;
    uint32_t most;
    const Operand* arriving = nullptr;  ///< a source whose bytes are at `arrived`, not in its slot
    const std::byte* arrived = nullptr;
  };

  Mover(const ExecutorSetup& setup, const Port& port, const Call& call, Handshake& handshake,
        ZeroCopySend& zero_copy_send);

  /// Whether its messages are there, and its links have room. If not, `attempt` says why.
  bool is_ready(const Task& task, Attempt& attempt);
  /// Moves all of a ready task that wasn't taken on arrival, and signals its peers.
  void run(const Task& task);
  /// Signals nobody.
  void move_range(const Task& task, const Range& range);

  ChannelEnd& queue(const Task& task, const Operand& operand) {
    return queues_[task.channel * connections_.size() + operand.link];
  }

 private:
  /// Whether the operand's message goes from one rank's Output to the other's.
  [[nodiscard]] bool is_direct(const Operand& operand) const {
    return operand.is_result && handshake_.remote_output(operand.link) != locator::kStaged;
  }
  void send(const Task& task, const Operand& target);
  void move(Action action, std::span<const Source> sources, std::span<const Target> targets,
            uint32_t bytes) const;

  Links& links_;
  std::span<const Connection> connections_;
  bool crowded_;
  const Call& call_;
  Handshake& handshake_;
  ZeroCopySend& zero_copy_send_;
  std::vector<ChannelEnd> queues_;
};

}  // namespace rf::cpu
