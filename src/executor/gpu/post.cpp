#include "executor/gpu/post.hpp"

namespace rf {
namespace {

std::string describe_transfer(const Transfer& transfer) {
  return text("{} ({} x {}, {} rank {})", name(transfer.signature.collective()),
              transfer.signature.count, name(transfer.signature.type()),
              transfer.sends() ? "to" : "from", transfer.peer);
}

Error mismatch_of(const Transfer& mine, const Transfer& theirs) {
  return {rfMismatch, text("{} doesn't match rank {}'s {}", describe_transfer(mine), mine.peer,
                           describe_transfer(theirs))};
}

}  // namespace

void Post::submit(int rank, const Lane& lane, gpu::StreamRef stream) {
  const std::scoped_lock lock(mutex_);
  gpu::record(members_[rank].ready, stream);
  const bool sends = lane[0].sends();
  const Route route = sends ? Route(rank, lane[0].peer) : Route(lane[0].peer, rank);
  for (const Transfer& mine : lane) {
    const auto found = waiting_.find(route);
    if (found == waiting_.end() || found->second.front().sends() == sends) {
      waiting_[route].push_back(mine);
      continue;
    }
    const Transfer& theirs = found->second.front();
    deliver(route, sends ? mine : theirs, sends ? theirs : mine);
    found->second.pop_front();
    if (found->second.empty()) waiting_.erase(found);
  }
  delivered_.notify_all();
}

void Post::deliver(const Route& route, const Transfer& send, const Transfer& receive) {
  Member& sender = members_.at(route.first);
  Member& receiver = members_.at(route.second);
  if (!(send.signature.counterpart() == receive.signature)) {
    if (!sender.mismatch) sender.mismatch = mismatch_of(send, receive);
    if (!receiver.mismatch) receiver.mismatch = mismatch_of(receive, send);
    return;
  }
  gpu::wait(stream_.get(), sender.ready);
  gpu::wait(stream_.get(), receiver.ready);
  gpu::copy(receive.buffer.data(), send.buffer.data(), send.buffer.size(), stream_.get());
  gpu::record(copied_, stream_.get());
}

const Transfer* Post::find_waiting(int rank) const {
  for (const auto& [route, transfers] : waiting_) {
    if (rank == (transfers[0].sends() ? route.first : route.second)) return &transfers.front();
  }
  return nullptr;
}

void Post::withdraw(int rank) {
  const std::scoped_lock lock(mutex_);
  drop_waiting(rank);
}

void Post::drop_waiting(int rank) {
  std::erase_if(waiting_, [&](const auto& entry) {
    return rank == (entry.second[0].sends() ? entry.first.first : entry.first.second);
  });
}

void Post::await(GpuExecutor& member, gpu::StreamRef stream, const Patience& patience) {
  const Clock::time_point since = Clock::now();
  const int rank = member.rank();
  std::unique_lock lock(mutex_);
  std::optional<Error> error;
  const auto settled = [&] { return members_[rank].mismatch || find_waiting(rank) == nullptr; };
  while (!error && !delivered_.wait_for(lock, Patience::kPollInterval, settled)) {
    const Transfer& late = *find_waiting(rank);
    const std::chrono::duration<double, std::milli> waited = Clock::now() - since;
    member.status().note_stall(waited.count(), late.peer);
    if (__atomic_load_n(&member.status().stop, __ATOMIC_RELAXED) != 0) {
      error.emplace(rfAborted, text("{} was stopped", describe_transfer(late)));
    } else if (patience.expired()) {
      error.emplace(rfTimeout,
                    text("{} timed out after {:g} s waiting for rank {}, {}",
                         describe_transfer(late), patience.seconds(), late.peer, kInACrew));
    }
  }
  if (!error) error = std::exchange(members_[rank].mismatch, std::nullopt);
  drop_waiting(rank);
  gpu::wait(stream, copied_);  // also after a failure, since some copies may be under way
  if (error) throw Error(*error);
}

}  // namespace rf
