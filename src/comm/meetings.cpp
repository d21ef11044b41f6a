#include "comm/meetings.hpp"

#include <algorithm>
#include <numeric>

#include "comm/engine.hpp"

namespace rf {
namespace {

/// Runs `meeting` once the parent's earlier ones are over.
Communicator::Meeting in_turn(Communicator& parent, Communicator::Meeting meeting) {
  auto mine = std::make_shared<std::promise<void>>();
  const std::shared_future<void> before = parent.queue_for_mesh(mine->get_future().share());
  return [mine, before, meeting = std::move(meeting)](const Introduction& self,
                                                      const Deadline& deadline) mutable {
    const auto over_on_return = std::move(mine);
    while (before.valid() &&
           before.wait_for(Deadline::kPollInterval) != std::future_status::ready) {
      if (deadline.expired()) fail(rfTimeout, "an earlier split or shrink hasn't finished");
    }
    return meeting(self, deadline);
  };
}

std::vector<int> all_ranks(const Mesh& mesh) {
  std::vector<int> ranks(mesh.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

}  // namespace

bool uses_gpu(const Settings& settings) {
  if (settings.backend == rfBackendHost) return false;
  if (gpu::device_count() > 0) return true;
  if (settings.backend == rfBackendGpu) {
    fail(rfUnsupported, "the GPU backend was asked for, but {}", gpu::why_no_device());
  }
  return false;
}

int default_device(const Settings& settings) {
  return uses_gpu(settings) ? gpu::current_device() : kHost;
}

void check_device(int device) {
  if (device == kHost) return;
  const int count = gpu::device_count();
  if (count == 0) fail(rfUnsupported, "GPU {} was asked for, but {}", device, gpu::why_no_device());
  if (device < 0 || device >= count) {
    fail(rfInvalidArgument, "device is {}, but the GPUs are 0 to {}", device, count - 1);
  }
}

Communicator::Meeting split_meeting(const std::shared_ptr<Communicator>& parent, int color,
                                    int key) {
  if (color < 0 && color != RF_SPLIT_NOCOLOR) {
    fail(rfInvalidArgument, "color is {}; use 0 or more, or RF_SPLIT_NOCOLOR", color);
  }
  parent->check();
  return in_turn(*parent, [parent, color, key](const Introduction& self, const Deadline& own) {
    Mesh& mesh = parent->engine().mesh();
    const Deadline deadline(own.seconds(), [&] {
      (void)own.expired();
      if (parent->health().failed()) throw parent->health().cause();
    });
    const std::vector<Bytes> wishes =
        mesh.all_gather(all_ranks(mesh), Writer().put(color).put(key).take(), deadline);
    if (color == RF_SPLIT_NOCOLOR) return std::unique_ptr<Mesh>();
    std::vector<std::pair<int, int>> keyed;
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      Reader wish(wishes[rank]);
      if (wish.get<int>() == color) keyed.emplace_back(wish.get<int>(), rank);
    }
    std::ranges::sort(keyed);
    std::vector<int> members;
    for (const auto& [their_key, rank] : keyed) members.push_back(rank);
    return mesh.meet_again(members, self, own);
  });
}

Communicator::Meeting shrink_meeting(const std::shared_ptr<Communicator>& parent,
                                     const std::vector<int>& excluded) {
  const Mesh& mesh = parent->engine().mesh();
  std::vector<bool> leaves(mesh.ranks());
  for (const int rank : excluded) {
    if (rank < 0 || rank >= mesh.ranks()) {
      fail(rfInvalidArgument, "excludeRanks has {}, but the ranks are 0 to {}", rank,
           mesh.ranks() - 1);
    }
    leaves[rank] = true;
  }
  if (leaves[mesh.rank()]) fail(rfInvalidArgument, "an excluded rank must not call rfCommShrink");
  std::vector<int> members = all_ranks(mesh);
  std::erase_if(members, [&](int rank) { return leaves[rank]; });
  return in_turn(*parent, [parent, members](const Introduction& self, const Deadline& deadline) {
    return parent->engine().mesh().meet_again(members, self, deadline);
  });
}

}  // namespace rf
