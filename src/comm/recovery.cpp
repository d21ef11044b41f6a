#include "comm/recovery.hpp"

#include "comm/engine.hpp"
#include "comm/meetings.hpp"

namespace rf {
namespace {

/// Of one set of ranks. An attempt may fail for a rank that was only stopped for a while.
constexpr int kMostAttempts = 3;

}  // namespace

uint32_t agree(Communicator& comm, uint32_t flags) {
  const Agreement::Decision decision =
      comm.engine().agreement().agree(flags, [&] { comm.check_not_aborted(); });
  if (!decision.lost.empty() && comm.state() == rfSuccess) {
    const std::vector<int> lost(decision.lost.begin(), decision.lost.end());
    comm.health().fail({rfRemoteError, text("{} took no part in an agreement", rank_list(lost))});
  }
  comm.health().settle_lost(decision.lost);
  return decision.flags;
}

std::shared_ptr<Communicator> recover(const std::shared_ptr<Communicator>& parent,
                                      const Settings& settings) {
  constexpr const char* kWhy = "rfCommRecover has ended this communicator's calls";
  // Unlike a revocation, this also brings out the ranks that wait for another.
  (void)parent->state();
  parent->health().fail({rfInvalidUsage, kWhy});
  parent->revoke(kWhy);

  agree(*parent, 1);
  std::vector<int> lost = parent->health().lost_ranks();
  for (int attempts = 1;; ++attempts) {
    auto child =
        std::make_shared<Communicator>(settings, parent->device(), parent->health().rank());
    parent->pass_abort_to(child);
    parent->check_not_aborted();
    child->create(recovery_meeting(parent, lost));
    const bool made = child->engine_if_made() != nullptr;
    const bool all_made = agree(*parent, made ? 1 : 0) != 0;
    parent->pass_abort_to(nullptr);
    if (std::vector<int> now = parent->health().lost_ranks(); now != lost) {
      lost = std::move(now);
      attempts = 0;
    } else if (all_made) {
      child->set_failure_mode(parent->failure_mode());
      return child;
    } else if (attempts == kMostAttempts) {
      if (!made) throw child->health().cause();
      fail(rfRemoteError, "another rank cannot make the new communicator");
    }
    child->abort();
  }
}

}  // namespace rf
