#include "executor/gpu/colocated.hpp"

#include <algorithm>

#include "executor/gpu/colocated_wait.hpp"
#include "executor/gpu/launch.hpp"

namespace rf {

using kernels::Work;

std::shared_ptr<ColocatedRanks> ColocatedRanks::find(uint64_t communicator, int device,
                                                     std::span<const int> ranks) {
  struct Known {
    std::mutex mutex;
    std::map<std::pair<uint64_t, int>, std::weak_ptr<ColocatedRanks>> all;
  };
  static auto* const known = new Known;  // never destroyed: threads may outlive main
  const std::scoped_lock lock(known->mutex);
  std::erase_if(known->all, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<ColocatedRanks>& entry = known->all[{communicator, device}];
  std::shared_ptr<ColocatedRanks> colocated = entry.lock();
  if (!colocated) entry = colocated = std::make_shared<ColocatedRanks>(ranks);
  return colocated;
}

ColocatedRanks::ColocatedRanks(std::span<const int> ranks) : local_send_recv_(ranks) {
  for (const int rank : ranks) members_[rank];
}

void ColocatedRanks::submit(GpuExecutor& member, std::span<const Work> works,
                            gpu::StreamRef stream) {
  const std::scoped_lock lock(mutex_);
  member.follow(stream_.get(), stream);
  Member& mine = members_.at(member.rank());
  mine.executor = &member;
  mine.works.assign(works.begin(), works.end());
  try {
    launch_what_all_have();
  } catch (...) {
    mine.works.clear();  // before the lock is released, so that nobody else launches them
    throw;
  }
}

void ColocatedRanks::launch_what_all_have() {
  for (;;) {
    size_t each = SIZE_MAX;
    for (const auto& [rank, member] : members_) each = std::min(each, member.works.size());
    if (each == 0) return;
    std::vector<Row> rows;
    for (const auto& [rank, member] : members_) {
      rows.push_back({member.executor, std::span(member.works).first(each)});
    }
    launch_ranks(rows, stream_.get());
    for (auto& [rank, member] : members_) {
      member.works.erase(member.works.begin(), member.works.begin() + static_cast<ptrdiff_t>(each));
    }
    gpu::record(over_, stream_.get());
    launched_.notify_all();
  }
}

void ColocatedRanks::await(int rank, const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  const Member& mine = members_.at(rank);
  const auto awaited = [&] {
    Awaited late{mine.works[0].signature, {}};
    for (const auto& [peer, other] : members_) {
      if (other.works.empty()) late.ranks.push_back(peer);
    }
    return late;
  };
  wait_for_colocated(
      launched_, lock, mine.executor->status(), deadline, [&] { return mine.works.empty(); },
      awaited);
}

void ColocatedRanks::leave(int rank, gpu::StreamRef stream) {
  const std::scoped_lock lock(mutex_);
  members_.at(rank).works.clear();
  gpu::wait(stream, over_);  // every launch has Works of every member
}

}  // namespace rf
