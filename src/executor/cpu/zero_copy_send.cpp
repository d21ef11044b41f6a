#include "executor/cpu/zero_copy_send.hpp"

#include <algorithm>
#include <utility>

#include "executor/pair_transfer.hpp"

namespace rf::cpu {

/// An output is written once. In place, an input is overwritten only by a result that depends on
/// the message, unless the job is serial.
uint64_t ZeroCopySend::find_source(const Task& task, const Operand& target) const {
  // With small slots, half of one is worth it.
  if (call_.widening(target) != 1 ||
      call_.length(target, task.offset) < std::min(kLeastSentZeroCopy, call_.tiles.bytes / 2)) {
    return locator::kStaged;
  }
  const Job& job = *call_.job;
  const auto within = [&](uint64_t buffer, const Operand& operand) {
    return buffer == locator::kStaged ? buffer : buffer + call_.offset_of(operand, task.offset);
  };
  const bool copies = task.action == Action::Copy;
  if (const auto kept = std::ranges::find(task.targets, Place::Output, &Operand::place);
      !copies && kept != task.targets.end()) {
    return within(job.exposed[1], *kept);
  }
  const Operand& source = task.sources[copies ? &target - task.targets.data() : 0];
  const bool unchanged = (copies || task.action == Action::Spread) &&
                         source.place == Place::Input && call_.reduction.op != Op::PreMulSum &&
                         !job.serial;
  return unchanged ? within(job.exposed[0], source) : locator::kStaged;
}

void ZeroCopySend::sent(ChannelEnd& end, int peer) {
  if (std::ranges::find(unflushed_, &end, &Unflushed::end) == unflushed_.end()) {
    unflushed_.push_back({&end, peer, false});
  }
}

bool ZeroCopySend::await_flushes(Attempt& attempt) {
  for (Unflushed& each : unflushed_) {
    if (!std::exchange(each.flushing, true)) each.end->start_flush();
  }
  std::erase_if(unflushed_, [](const Unflushed& each) { return each.end->flushed(); });
  for (const Unflushed& each : unflushed_) attempt.awaited.push_back(each.peer);
  return unflushed_.empty();
}

}  // namespace rf::cpu
