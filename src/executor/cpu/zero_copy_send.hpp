// Lets the network send a collective's messages from the user's buffers, which saves the copy to a
// slot, and sees that it is done with them before the call ends.
#pragma once

#include "executor/cpu/task.hpp"
#include "executor/cpu/wires.hpp"
#include "executor/executor.hpp"

namespace rf::cpu {

class ZeroCopySend {
 public:
  ZeroCopySend(const ExecutorSetup& setup, const Call& call) : setup_(setup), call_(call) {}

  void begin();
  /// Where the user's buffers hold the message for `target` once the task has run, if the network
  /// may send it from there.
  [[nodiscard]] const std::byte* loan_for(const Task& task, const Operand& target) const {
    return lends_ && target.place == Place::Link ? find_loan(task, target) : nullptr;
  }
  /// Call it before that message is sent.
  void lend(const Task& task, const Operand& target, uint32_t message, const std::byte* loan);
  /// Returns whether all that was lent has left. If not, `attempt` says for whom it waits.
  bool await_loans(Attempt& attempt);
  /// For a call that has failed: the network never reads its buffers again.
  void recall();

 private:
  [[nodiscard]] const std::byte* find_loan(const Task& task, const Operand& target) const;

  ExecutorSetup setup_;
  const Call& call_;
  bool lends_ = false;
  int borrower_ = -1;  ///< the latest peer of this call whose message was lent
};

}  // namespace rf::cpu
