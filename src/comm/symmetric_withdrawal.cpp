// How a symmetric window ends. Where the ranks haven't agreed on that, a peer's put may still lie
// in a stream or a graph. So the owner tells those who have its part, and they revoke it. It waits
// for the answers of its node, since the network refuses the puts of the rest.
#include "base/log.hpp"
#include "comm/symmetric.hpp"

namespace rf {

void SymmetricWindows::remove(WindowHandle handle) {
  const RecordPtr record = find(handle);
  const bool agrees = record->kind != Kind::NoWait && !setup_.health.failed();
  try {
    if (agrees) {
      if (!setup_.windows.await_calls())
        fail(rfTimeout, "this rank's calls were still in their streams after {:g} s",
             setup_.timeout_seconds);
      if (Network* network = setup_.links.network()) network->drain(deadline());
      agree(*record, 2, {}, {});
    }
  } catch (...) {
    setup_.health.fail_meeting(current_error());  // peers may still be putting
    drop(record, false);
    throw setup_.health.cause();
  }
  drop(record, agrees);
}

void SymmetricWindows::drop(const RecordPtr& record, bool agreed) {
  const uint32_t number = window_number(record->handle);
  const std::scoped_lock reaching(reaching_);
  Lock lock(mutex_);
  if (records_.erase(number) == 0) return;
  lock.unlock();

  // Its own calls come first, since they may be waiting for a peer's put.
  const bool unused = !record->used && record->askers.empty();
  const bool quiet = (unused || setup_.windows.await_calls()) && !setup_.health.failed();
  if (!agreed && record->kind != Kind::Experts) {
    for (const int peer : record->askers) tell_of_withdrawal(peer, number);
    await_revocations(number, record->askers);
  }
  revoke(*record);
  if (record->name) {
    if (!quiet && record->used) setup_.links.network()->halt();
    setup_.links.network()->withdraw(record->name->window);
    setup_.windows.give_back(*record->name);
  }
  if (record->registration != 0) setup_.windows.remove_registration(record->registration);
  lock.lock();
  rows_.erase(row_of(record->handle));
  if (!quiet && record->used) kept_.push_back(record);
}

void SymmetricWindows::close() noexcept try {
  Lock lock(mutex_);
  if (std::exchange(closed_, true) || added_ == 0) return;
  const std::vector<RecordPtr> records = users_windows(kEveryWindow);
  std::set<int> askers;
  for (const RecordPtr& record : records)
    askers.insert(record->askers.begin(), record->askers.end());
  lock.unlock();
  // First, since peers that have heard of this end await no more answers.
  for (const RecordPtr& record : records) revoke(*record);
  for (const Neighbour& peer : setup_.links.local_neighbours())
    tell_of_withdrawal(peer.rank, kEveryWindow);
  await_revocations(kEveryWindow, askers);
} catch (...) {
  log(rfLogInfo, "rank {}: {}", setup_.mesh.rank(), current_error().what());
}

/// The memory of experts is the library's, and lives as long as a peer has it mapped.
std::vector<SymmetricWindows::RecordPtr> SymmetricWindows::users_windows(uint32_t number) const {
  std::vector<RecordPtr> found;
  for (const auto& [row, record] : rows_) {
    const bool meant = number == kEveryWindow || number == window_number(record->handle);
    if (meant && record->kind != Kind::Experts) found.push_back(record);
  }
  return found;
}

void SymmetricWindows::tell_of_withdrawal(int peer, uint32_t number) {
  const Lock lock(mutex_);
  if (setup_.links.local_link_to(peer) >= 0) unanswered_.emplace(peer, number);
  setup_.mesh.send(peer, Topic::Symmetric, start_message(Says::Withdrawn, number).take());
}

void SymmetricWindows::await_revocations(uint32_t number, const std::set<int>& peers) {
  // A stopped peer is a common reason to abort, and an abort returns within a second.
  constexpr std::chrono::milliseconds kAfterFailure{400};
  const Clock::time_point since = Clock::now();
  for (const int peer : peers) {
    const auto settled = [&] {
      return !unanswered_.contains({peer, number}) || gone_.contains(peer);
    };
    Lock lock(mutex_);
    while (!answered_.wait_for(lock, Deadline::kPollInterval, settled)) {
      lock.unlock();
      const Clock::duration longest =
          setup_.health.failed() ? kAfterFailure : setup_.health.longest_silence();
      const bool gone = setup_.mesh.loss(peer) || Clock::now() - since > longest;
      lock.lock();
      if (gone) gone_.insert(peer);
    }
    unanswered_.erase({peer, number});
  }
}

void SymmetricWindows::hear_withdrawal(int peer, uint32_t number) {
  if (number == kEveryWindow) gone_.insert(peer);
  const std::vector<RecordPtr> records = users_windows(number);
  for (const RecordPtr& record : records) record->withdrawn.insert(peer);
  const auto revoke_and_answer = [this, peer, number, records] {
    for (const RecordPtr& record : records) revoke(*record, peer);
    setup_.mesh.send(peer, Topic::Symmetric, start_message(Says::Revoked, number).take());
  };
  records.empty() ? revoke_and_answer() : revoker_.post(revoke_and_answer);
}

void SymmetricWindows::revoke(Record& record, std::optional<int> only) try {
  const std::scoped_lock publishing(publishing_);
  for (const int peer : std::set(record.published)) {
    if (only.value_or(peer) != peer) continue;
    setup_.tables.revoke_part(row_of(record.handle), peer);
    record.published.erase(peer);
  }
} catch (...) {
  setup_.health.fail(current_error());  // a GPU that takes no copy runs no put either
}

}  // namespace rf
