#include "comm/meetings.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "comm/engine.hpp"

namespace rf {
namespace {

using Met = Communicator::Met;
using Meet = decltype(Communicator::Meeting::meet);

/// Runs `meet` once the parent's earlier meetings are over.
Meet in_turn(Communicator& parent, Meet meet) {
  auto mine = std::make_shared<std::promise<void>>();
  const std::shared_future<void> before = parent.queue_for_mesh(mine->get_future().share());
  return [mine, before, meet = std::move(meet)](const Introduction& self,
                                                const Deadline& deadline) mutable {
    const auto over_on_return = std::move(mine);
    while (before.valid() &&
           before.wait_for(Deadline::kPollInterval) != std::future_status::ready) {
      if (deadline.expired()) fail(rfTimeout, "an earlier split, shrink or grow hasn't finished");
    }
    return meet(self, deadline);
  };
}

/// A revoked communicator makes no more calls, but its ranks can still meet.
void check_parent(const Communicator& parent) {
  if (!parent.revoked()) parent.check();
}

Deadline while_healthy(const Communicator& parent, const Deadline& own) {
  return Deadline(own.seconds(), [&] {
    (void)own.expired();
    if (!parent.revoked() && parent.health().failed()) throw parent.health().cause();
  });
}

std::vector<int> remaining(const Mesh& mesh, const std::vector<int>& excluded) {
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
  return members;
}

/// The id that the ranks have passed, or else the one that a rank has offered.
rfUniqueId common_id(Mesh& mesh, const std::optional<rfUniqueId>& passed,
                     const std::optional<rfUniqueId>& offered, const Deadline& deadline) {
  const auto as_list = [](const std::optional<rfUniqueId>& id) {
    return id ? std::string(id->internal, sizeof id->internal) : std::string();
  };
  const std::vector<Bytes> answers = mesh.all_gather(
      all_ranks(mesh), Writer().put_list(as_list(passed)).put_list(as_list(offered)).take(),
      deadline, kGrow);
  std::vector<Reader> readers(answers.begin(), answers.end());
  for (int choice = 0; choice < 2; ++choice) {
    std::map<std::string, int> holders;
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      auto id = readers[rank].get_list<std::string>();
      if (id.size() == RF_UNIQUE_ID_BYTES) holders.emplace(std::move(id), rank);
    }
    if (holders.size() > 1) {
      fail(rfMismatch, "rank {} and rank {} have different ids to grow by; use one",
           holders.begin()->second, holders.rbegin()->second);
    }
    if (holders.empty()) continue;
    rfUniqueId id{};
    holders.begin()->first.copy(id.internal, sizeof id.internal);
    return id;
  }
  fail(rfInvalidArgument, "no rank has an id to grow by; call rfCommGetUniqueId on one");
}

}  // namespace

std::vector<int> all_ranks(const Mesh& mesh) {
  std::vector<int> ranks(mesh.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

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

std::shared_ptr<Communicator> make_child(const Communicator& parent, const rfConfig_t* config) {
  Settings settings = parent.settings();
  settings.apply(config);
  auto child = std::make_shared<Communicator>(settings, parent.device(), parent.health().rank());
  child->set_failure_mode(parent.failure_mode());
  return child;
}

Communicator::Meeting meeting_at(const rfUniqueId& id, int rank, int ranks) {
  return {[id, rank, ranks](const Introduction& self, const Deadline& deadline) {
    return Met{Mesh::meet(id, rank, ranks, self, deadline)};
  }};
}

Communicator::Meeting split_meeting(const std::shared_ptr<Communicator>& parent, int color,
                                    int key) {
  if (color < 0 && color != RF_SPLIT_NOCOLOR) {
    fail(rfInvalidArgument, "color is {}; use 0 or more, or RF_SPLIT_NOCOLOR", color);
  }
  check_parent(*parent);
  const auto meet = [parent, color, key](const Introduction& self, const Deadline& own) {
    Mesh& mesh = parent->engine().mesh();
    const Deadline deadline = while_healthy(*parent, own);
    const std::vector<Bytes> wishes =
        mesh.all_gather(all_ranks(mesh), Writer().put(color).put(key).take(), deadline, kSplit);
    if (color == RF_SPLIT_NOCOLOR) return Met{};
    std::vector<std::pair<int, int>> keyed;
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      Reader wish(wishes[rank]);
      if (wish.get<int>() == color) keyed.emplace_back(wish.get<int>(), rank);
    }
    std::ranges::sort(keyed);
    std::vector<int> members;
    for (const auto& [their_key, rank] : keyed) members.push_back(rank);
    // The other colours may go on to use the parent, and fail it, before this one has met.
    return Met{mesh.meet_again(members, self, own), members};
  };
  const auto fail_parent = [weak = std::weak_ptr(parent)](const Error& error) {
    const std::shared_ptr<Communicator> held = weak.lock();
    if (!held) return;
    held->health().fail(error.code() == rfAborted ? Error(rfInvalidUsage, "its split was aborted")
                                                  : error);
  };
  return {in_turn(*parent, meet), fail_parent};
}

Communicator::Meeting shrink_meeting(const std::shared_ptr<Communicator>& parent,
                                     const std::vector<int>& excluded) {
  return {in_turn(*parent, [parent, members = remaining(parent->engine().mesh(), excluded)](
                               const Introduction& self, const Deadline& deadline) {
    return Met{parent->engine().mesh().meet_again(members, self, deadline, kShrink), members};
  })};
}

Communicator::Meeting recovery_meeting(const std::shared_ptr<Communicator>& parent,
                                       const std::vector<int>& excluded) {
  return {[parent, members = remaining(parent->engine().mesh(), excluded)](const Introduction& self,
                                                                           const Deadline& own) {
    const Engine& engine = parent->engine();
    const Deadline deadline(own.seconds(), [&] {
      (void)own.expired();
      if (engine.agreement().vetoed()) fail(rfRemoteError, "a peer has given up this attempt");
    });
    const Occasion occasion{kFirstRecovery + engine.agreement().round()};
    return Met{engine.mesh().meet_again(members, self, deadline, occasion), members};
  }};
}

Communicator::Meeting grow_meeting(const std::shared_ptr<Communicator>& parent, int ranks,
                                   const rfUniqueId* id) {
  if (const int now = parent->engine().mesh().ranks(); ranks <= now || ranks > kMaxRanks) {
    fail(rfInvalidArgument, "nranks is {}, but there are {} already; use {} to {}", ranks, now,
         now + 1, kMaxRanks);
  }
  const std::optional<rfUniqueId> passed = id != nullptr ? std::optional(*id) : std::nullopt;
  return {in_turn(*parent, [parent, ranks, passed, offered = parent->take_offered_id()](
                               const Introduction& self, const Deadline& own) {
    Mesh& mesh = parent->engine().mesh();
    const Deadline deadline = while_healthy(*parent, own);
    std::optional<rfUniqueId> known = passed ? passed : offered;
    try {
      check_parent(*parent);
      known = common_id(mesh, passed, offered, deadline);
    } catch (const Error& error) {
      if (!known) throw;
      // Joining and giving up tells the new ranks, which wait there.
      try {
        Mesh::meet(*known, mesh.rank(), ranks, self, Deadline(0, [&] { throw Error(error); }));
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is the cause
      }
      throw;
    }
    return Met{Mesh::meet(*known, mesh.rank(), ranks, self, deadline)};
  })};
}

}  // namespace rf
