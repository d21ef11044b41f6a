#include "executor/gpu/crew.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace rf {

using kernels::Work;

void launch_works(std::span<const Work> works, size_t rows, gpu::StreamRef stream) {
  const Work& first = works[0];
  if (works.size() == 1 && first.path == kernels::Path::Slots) {
    gpu::launch(kernels::slot_kernel(), first.blocks, 1, gpu::block_threads(), &first, stream,
                first.overlaps);
  } else if (works.size() == 1 && first.path == kernels::Path::Packets) {
    const uint64_t each =
        ceil_div<uint64_t>(first.chunk_bytes, InboxLayout::kPacket * first.blocks);
    const auto threads = static_cast<unsigned>(std::min<uint64_t>(
        kernels::kSteeringThreads + round_up<uint64_t>(each, 64), gpu::block_threads()));
    gpu::launch(kernels::packet_kernel(), first.blocks, 1, threads, &first, stream, first.overlaps);
  } else {
    kernels::Batch batch{};
    batch.each = static_cast<uint32_t>(works.size() / rows);
    std::ranges::copy(works, batch.works);
    gpu::launch(kernels::batch_kernel(), std::ranges::max(works, {}, &Work::blocks).blocks,
                static_cast<unsigned>(rows), gpu::block_threads(), &batch, stream, first.overlaps);
  }
}

std::shared_ptr<Crew> Crew::find(uint64_t communicator, int device, std::span<const int> ranks) {
  struct Known {
    std::mutex mutex;
    std::map<std::pair<uint64_t, int>, std::weak_ptr<Crew>> crews;
  };
  static auto* const known = new Known;  // never destroyed: threads may outlive main
  const std::scoped_lock lock(known->mutex);
  std::erase_if(known->crews, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Crew>& entry = known->crews[{communicator, device}];
  std::shared_ptr<Crew> crew = entry.lock();
  if (!crew) entry = crew = std::make_shared<Crew>(ranks);
  return crew;
}

Crew::Crew(std::span<const int> ranks) {
  for (const int rank : ranks) members_[rank];
}

void Crew::submit(GpuExecutor& member, std::span<const Work> works, gpu::StreamRef stream) {
  const std::scoped_lock lock(mutex_);
  member.follow(stream_.get(), stream);
  Member& mine = members_.at(member.rank());
  mine.executor = &member;
  mine.works.assign(works.begin(), works.end());
  try {
    launch_what_all_have();
  } catch (...) {
    mine.works.clear();
    throw;
  }
}

void Crew::launch_what_all_have() {
  for (;;) {
    size_t each = kernels::kBatchWorks / size();
    for (const auto& [rank, member] : members_) each = std::min(each, member.works.size());
    if (each == 0) return;
    std::vector<Work> works;
    for (const auto& [rank, member] : members_) {
      std::copy_n(member.works.begin(), each, std::back_inserter(works));
    }
    launch_works(works, size(), stream_.get());
    for (size_t row = 0; auto& [rank, member] : members_) {
      member.executor->ordering().launched({&works[each * row++], each});
      member.works.erase(member.works.begin(), member.works.begin() + static_cast<ptrdiff_t>(each));
    }
    gpu::record(over_, stream_.get());
    launched_.notify_all();
  }
}

void Crew::await(GpuExecutor& member, gpu::StreamRef stream, const Patience& patience) {
  const Clock::time_point since = Clock::now();
  std::unique_lock lock(mutex_);
  std::deque<Work>& mine = members_.at(member.rank()).works;
  while (!launched_.wait_for(lock, Patience::kPollInterval, [&] { return mine.empty(); })) {
    const std::chrono::duration<double, std::milli> waited = Clock::now() - since;
    std::vector<int> late;
    for (const auto& [rank, other] : members_) {
      if (!other.works.empty()) continue;
      late.push_back(rank);
      member.status().note_stall(waited.count(), rank);
    }
    const bool stopped = __atomic_load_n(&member.status().stop, __ATOMIC_RELAXED) != 0;
    if (!stopped && !patience.expired()) continue;
    const Collective collective = mine[0].signature.collective();
    mine.clear();
    if (stopped) fail(rfAborted, "{} was stopped", name(collective));
    fail(rfTimeout, "{} timed out after {:g} s waiting for {}, {}", name(collective),
         patience.seconds(), rank_list(late), kInACrew);
  }
  gpu::wait(stream, over_);
}

}  // namespace rf
