#include "executor/gpu/local_send_recv.hpp"

#include <algorithm>

#include "executor/gpu/colocated_wait.hpp"

namespace rf {
namespace {

/// No runtime has more hardware queues, so further pairs share.
constexpr size_t kMostCouriers = 32;

size_t pairs_among(size_t ranks) { return ranks * (ranks - 1) / 2; }

Error mismatch_of(const Transfer& mine, const Transfer& theirs) {
  return {rfMismatch,
          describe_mismatch(0, theirs.peer, mine.signature, mine.peer, theirs.signature)};
}

}  // namespace

LocalSendRecv::LocalSendRecv(std::span<const int> ranks)
    : couriers_(std::min(pairs_among(ranks.size()), kMostCouriers)) {
  for (size_t i = 0; i < ranks.size(); ++i) members_[ranks[i]].index = i;
}

void LocalSendRecv::submit(GpuExecutor& member, const Transfers& peer_queue,
                           gpu::StreamRef stream) {
  const std::scoped_lock lock(mutex_);
  const int rank = member.rank();
  members_.at(rank).executor = &member;
  gpu::record(members_.at(rank).ready, stream);
  const bool sends = peer_queue[0].sends();
  const Route route = sends ? Route(rank, peer_queue[0].peer) : Route(peer_queue[0].peer, rank);
  for (const Transfer& mine : peer_queue) {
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

void LocalSendRecv::deliver(const Route& route, const Transfer& send, const Transfer& receive) {
  Member& sender = members_.at(route.first);
  Member& receiver = members_.at(route.second);
  if (!(send.signature.counterpart() == receive.signature)) {
    if (!sender.mismatch) sender.mismatch = mismatch_of(send, receive);
    if (!receiver.mismatch) receiver.mismatch = mismatch_of(receive, send);
    return;
  }
  const auto [low, high] = std::minmax(sender.index, receiver.index);
  const Courier& courier = couriers_[(pairs_among(high) + low) % couriers_.size()];
  sender.couriers.insert(&courier);
  receiver.couriers.insert(&courier);
  gpu::wait(courier.stream.get(), sender.ready);
  gpu::wait(courier.stream.get(), receiver.ready);
  const kernels::Relay relay{sender.executor->state(), receiver.executor->state(),
                             receive.signature};
  gpu::launch(kernels::relay_kernel(), 1, 1, 1, &relay, courier.stream.get());
  gpu::copy(receive.buffer.data(), send.buffer.data(), send.buffer.size(), courier.stream.get());
  gpu::record(courier.copied, courier.stream.get());
}

const Transfer* LocalSendRecv::find_waiting(int rank) const {
  for (const auto& [route, transfers] : waiting_) {
    if (rank == (transfers[0].sends() ? route.first : route.second)) return &transfers.front();
  }
  return nullptr;
}

void LocalSendRecv::await(int rank, const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  const std::optional<Error>& mismatch = members_.at(rank).mismatch;
  const auto is_over = [&] { return mismatch || find_waiting(rank) == nullptr; };
  wait_for_colocated(delivered_, lock, members_.at(rank).executor->status(), deadline, is_over,
                     [&] {
                       const Transfer& late = *find_waiting(rank);
                       return Awaited{late.signature, {late.peer}};
                     });
  if (mismatch) throw Error(*mismatch);
}

void LocalSendRecv::leave(int rank, gpu::StreamRef stream) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(waiting_, [&](const auto& entry) {
    return rank == (entry.second[0].sends() ? entry.first.first : entry.first.second);
  });
  for (const Courier* courier : std::exchange(members_.at(rank).couriers, {})) {
    gpu::wait(stream, courier->copied);
  }
}

}  // namespace rf
