#include "executor/cpu/zero_copy_send.hpp"

#include <algorithm>
#include <utility>

namespace rf::cpu {
namespace {

/// A shorter message is copied to its slot, so that the call needn't wait until it has left. With
/// small slots, half of one is enough.
constexpr uint32_t kLeastLoan = 16 << 10;

}  // namespace

void ZeroCopySend::begin() {
  const Network* network = setup_.links.network();
  lends_ = network != nullptr && network->borrows();
}

/// An output is written once. In place, an input is overwritten only by a result that depends on
/// the message, unless the job is serial.
const std::byte* ZeroCopySend::find_loan(const Task& task, const Operand& target) const {
  if (setup_.links.ends()[target.link].network == 0 || call_.widening(target) != 1 ||
      call_.length(target, task.offset) < std::min(kLeastLoan, call_.tiles.bytes / 2)) {
    return nullptr;
  }
  const Job& job = *call_.job;
  const bool copies = task.action == Action::Copy;
  if (const auto kept = std::ranges::find(task.targets, Place::Output, &Operand::place);
      !copies && kept != task.targets.end()) {
    return call_.at(job.output.data(), *kept, task.offset);
  }
  const Operand& source = task.sources[copies ? &target - task.targets.data() : 0];
  const bool unchanged = (copies || task.action == Action::Spread) &&
                         source.place == Place::Input && call_.reduction.op != Op::PreMulSum &&
                         !job.serial;
  return unchanged ? call_.at(job.input.data(), source, task.offset) : nullptr;
}

void ZeroCopySend::lend(const Task& task, const Operand& target, uint32_t message,
                        const std::byte* loan) {
  borrower_ = setup_.links.ends()[target.link].peer;
  setup_.links.network()->lend(borrower_, setup_.sizing.layout.pair_queues + task.channel, message,
                               loan);
}

bool ZeroCopySend::await_loans(Attempt& attempt) {
  if (borrower_ < 0 || !setup_.links.network()->has_loans()) {
    borrower_ = -1;
    return true;
  }
  attempt.awaited.push_back(borrower_);
  return false;
}

void ZeroCopySend::recall() {
  if (std::exchange(borrower_, -1) >= 0) setup_.links.network()->recall();
}

}  // namespace rf::cpu
