// Lets the network send a collective's messages from the user's buffers, which saves the copy to a
// slot, and sees that it is done with them before the call ends.
#pragma once

#include "executor/cpu/attempt.hpp"
#include "executor/cpu/channel_end.hpp"
#include "executor/cpu/task.hpp"
#include "executor/executor.hpp"

namespace rf::cpu {

class ZeroCopySend {
 public:
  ZeroCopySend(const ExecutorSetup& setup, const Call& call)
      : connections_(setup.links.connections()), call_(call) {}

  /// Where the user's buffers hold the message for `target` once the task has run, if the network
  /// may send it from there; else locator::kStaged.
  [[nodiscard]] uint64_t source_for(const Task& task, const Operand& target) const {
    return target.place == Place::Link && is_remote<true>(connections_[target.link])
               ? find_source(task, target)
               : locator::kStaged;
  }
  /// Says that such a message has been sent.
  void sent(ChannelEnd& end, int peer);
  /// Once the call has sent its last: returns whether all have left. If not, `attempt` says for
  /// whom it waits.
  bool flush(Attempt& attempt) { return unflushed_.empty() || await_flushes(attempt); }
  [[nodiscard]] bool unflushed() const { return !unflushed_.empty(); }

 private:
  struct Unflushed {
    ChannelEnd* end;
    int peer;
    bool flushing;
  };

  [[nodiscard]] uint64_t find_source(const Task& task, const Operand& target) const;
  bool await_flushes(Attempt& attempt);

  std::span<const Connection> connections_;
  const Call& call_;
  std::vector<Unflushed> unflushed_;
};

}  // namespace rf::cpu
