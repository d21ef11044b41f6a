// The C API: making communicators, and ending them.
#include <algorithm>
#include <thread>

#include "api/boundary.hpp"
#include "bootstrap/detached.hpp"
#include "bootstrap/named_address.hpp"
#include "bootstrap/process.hpp"
#include "comm/meetings.hpp"
#include "comm/suspension.hpp"

using namespace rf;  // NOLINT(google-build-using-namespace): this file is the C API

namespace {

using namespace std::chrono_literals;
using CommPtr = std::shared_ptr<Communicator>;

/// Lets other threads' calls notice a failure and return, so that this thread frees the rank.
void let_go(CommPtr comm) {
  comm->hold().end();
  const Clock::time_point deadline = Clock::now() + 200ms;
  while (comm.use_count() > 1 && Clock::now() < deadline) std::this_thread::sleep_for(100us);
  comm.reset();
}

/// Waits for creation. If it failed, the handle is withdrawn, unless an abort has done that.
void conclude_creation(const CommPtr& comm, rfComm_t handle, rfComm_t* place) {
  try {
    comm->await_creation();
  } catch (...) {
    const RankError error = current_rank_error(comm->health().rank());
    if (handle != nullptr && guarded([&] { remove_communicator(handle); }) == rfSuccess) {
      __atomic_store_n(place, nullptr, __ATOMIC_RELEASE);
    }
    throw RankError(error);
  }
}

enum class Mode : uint8_t { Here, AtGroupEnd, NonBlocking };

Mode mode_of(const rfConfig_t* config) {
  if (whole_config(config).nonBlocking != 0) return Mode::NonBlocking;
  return open_group() != nullptr ? Mode::AtGroupEnd : Mode::Here;
}

/// The handle is stored first, so that another thread can abort the creation. With a null `place`
/// the rank only takes part in the meeting.
rfResult_t create(rfComm_t* place, const CommPtr& comm, Communicator::Meeting meeting, Mode mode,
                  Group* group = open_group()) {
  rfComm_t handle = place != nullptr ? add_communicator(comm) : nullptr;
  if (place != nullptr) __atomic_store_n(place, handle, __ATOMIC_RELEASE);
  const auto work = [comm, meeting = std::move(meeting)] { comm->create(meeting); };
  try {
    if (mode == Mode::NonBlocking) {
      start_detached("rf-create", work);
      return place != nullptr ? rfInProgress : rfSuccess;
    }
    if (mode == Mode::AtGroupEnd) {
      group->add_thread("rf-create", work);
      group->add_task([comm, handle, place] { conclude_creation(comm, handle, place); });
      return rfSuccess;
    }
  } catch (...) {
    comm->health().fail(current_error());  // it still goes to the meeting, to say so and leave
  }
  work();
  conclude_creation(comm, handle, place);
  return rfSuccess;
}

rfResult_t create_child(rfComm_t* place, const Communicator& parent, const CommPtr& child,
                        Communicator::Meeting meeting, const rfConfig_t* config) {
  const Mode mode = mode_of(config);
  if (mode == Mode::NonBlocking) meeting.token = parent.creation_token();
  return create(place, child, std::move(meeting), mode);
}

void check_rank(int rank, int ranks) {
  if (ranks < 1 || ranks > kMaxRanks) {
    fail(rfInvalidArgument, "nranks is {}; use 1 to {}", ranks, kMaxRanks);
  }
  if (rank < 0 || rank >= ranks) {
    fail(rfInvalidArgument, "rank is {}, but the ranks are 0 to {}", rank, ranks - 1);
  }
}

CommPtr make_rank(const rfConfig_t* config, int rank) {
  Settings settings = Settings::with_tuning(config);
  const int device = default_device(settings);
  return std::make_shared<Communicator>(std::move(settings), device, rank);
}

}  // namespace

rfResult_t rfGetUniqueId(rfUniqueId* id) { return rfGetUniqueIdConfig(id, nullptr); }

rfResult_t rfGetUniqueIdConfig(rfUniqueId* id, const rfConfig_t* config) {
  return guarded([&] {
    rfUniqueId& result = required(id, "id");
    result = make_unique_id(Settings::load(config).interfaces);
  });
}

rfResult_t rfGetUniqueIdAt(rfUniqueId* id, const char* address) {
  return guarded([&] { required(id, "id") = id_at_address(&required(address, "address")); });
}

rfResult_t rfCommInitRank(rfComm_t* comm, int nranks, rfUniqueId id, int rank) {
  return rfCommInitRankConfig(comm, nranks, id, rank, nullptr);
}

rfResult_t rfCommInitRankConfig(rfComm_t* comm, int nranks, rfUniqueId id, int rank,
                                const rfConfig_t* config) {
  return guarded([&] {
    __atomic_store_n(&required(comm, "comm"), nullptr, __ATOMIC_RELAXED);
    check_rank(rank, nranks);
    CommPtr made;
    try {
      made = make_rank(config, rank);
    } catch (...) {
      Mesh::excuse(id, rank, nranks);
    }
    return create(comm, made, meeting_at(id, rank, nranks), mode_of(config));
  });
}

rfResult_t rfCommInitAll(rfComm_t* comms, int ndev, const int* devlist) {
  return rfCommInitAllConfig(comms, ndev, devlist, nullptr);
}

rfResult_t rfCommInitAllConfig(rfComm_t* comms, int ndev, const int* devlist,
                               const rfConfig_t* config) {
  return guarded([&] {
    required(comms, "comms");
    if (ndev < 1 || ndev > kMaxNodeRanks) {
      fail(rfInvalidArgument, "ndev is {}; use 1 to {}", ndev, kMaxNodeRanks);
    }
    const std::span handles(comms, ndev);
    std::ranges::fill(handles, nullptr);
    const Settings settings = Settings::with_tuning(config);
    const bool on_gpus = uses_gpu(settings);
    std::vector<CommPtr> ranks;
    for (int rank = 0; rank < ndev; ++rank) {
      const int device = !on_gpus ? kHost : devlist != nullptr ? devlist[rank] : rank;
      check_device(device);
      ranks.push_back(std::make_shared<Communicator>(settings, device, rank));
    }
    const rfUniqueId id = make_unique_id(settings.interfaces);
    const bool blocks = mode_of(config) != Mode::NonBlocking;
    Group creation;
    try {
      for (int rank = 0; rank < ndev; ++rank) {
        create(&handles[rank], ranks[rank], meeting_at(id, rank, ndev),
               blocks ? Mode::AtGroupEnd : Mode::NonBlocking, &creation);
      }
      creation.run();
    } catch (...) {
      for (const CommPtr& rank : ranks) rank->abort();
      for (rfComm_t& handle : handles) {
        if (handle != nullptr) remove_communicator(std::exchange(handle, nullptr));
      }
      throw;
    }
    return blocks ? rfSuccess : rfInProgress;
  });
}

rfResult_t rfCommInitAllGather(rfComm_t* comm, int nranks, int rank, rfAllGatherFn allGather,
                               void* context, const rfConfig_t* config) {
  return guarded([&] {
    __atomic_store_n(&required(comm, "comm"), nullptr, __ATOMIC_RELAXED);
    check_rank(rank, nranks);
    required(allGather, "allGather");
    const auto meet = [&](const Introduction& self, const Deadline& /*deadline*/) {
      return Communicator::Met{Mesh::meet(allGather, context, rank, nranks, self)};
    };
    CommPtr made;
    try {
      made = make_rank(config, rank);
    } catch (...) {
      Mesh::excuse(allGather, context, rank, nranks);
    }
    return create(comm, made, {meet}, Mode::Here);
  });
}

rfResult_t rfCommSplit(rfComm_t comm, int color, int key, rfComm_t* newcomm,
                       const rfConfig_t* config) {
  return with_communicator(comm, [&](const CommPtr& parent) {
    CommPtr child;
    Communicator::Meeting meeting;
    try {
      required(newcomm, "newcomm") = nullptr;
      child = make_child(*parent, config);
      meeting = split_meeting(parent, color, key);
    } catch (...) {
      parent->health().fail(current_error());  // its other ranks may be waiting already
      throw;
    }
    return create_child(color == RF_SPLIT_NOCOLOR ? nullptr : newcomm, *parent, child,
                        std::move(meeting), config);
  });
}

rfResult_t rfCommShrink(rfComm_t comm, const int* excludeRanks, int excludeCount, rfComm_t* newcomm,
                        const rfConfig_t* config, int flags) {
  return with_communicator(comm, [&](const CommPtr& parent) {
    required(newcomm, "newcomm") = nullptr;
    if (flags != RF_SHRINK_DEFAULT && flags != RF_SHRINK_ABORT) {
      fail(rfInvalidArgument, "flags is {}; use RF_SHRINK_DEFAULT or RF_SHRINK_ABORT", flags);
    }
    if (excludeCount < 0 || excludeCount > kMaxRanks) {
      fail(rfInvalidArgument, "excludeCount is {}; use 0 to {}", excludeCount, kMaxRanks);
    }
    if (excludeCount > 0) required(excludeRanks, "excludeRanks");
    const CommPtr child = make_child(*parent, config);
    auto meeting = shrink_meeting(parent, {excludeRanks, excludeRanks + excludeCount});
    if (flags == RF_SHRINK_ABORT)
      parent->revoke("rfCommShrink has ended this communicator's calls");
    // The new communicator's calls would queue behind those of the old that wait for the excluded.
    if (parent->state() != rfSuccess || (excludeCount > 0 && !parent->engine().executor().idle())) {
      parent->hold().release();
    }
    return create_child(newcomm, *parent, child, std::move(meeting), config);
  });
}

rfResult_t rfCommGetUniqueId(rfComm_t comm, rfUniqueId* id) {
  return with_communicator(comm, [&](const CommPtr& found) {
    rfUniqueId& result = required(id, "id");
    result = make_unique_id(found->settings().interfaces);
    found->offer_id(result);
  });
}

rfResult_t rfCommGrow(rfComm_t comm, int nranks, const rfUniqueId* id, int rank, rfComm_t* newcomm,
                      const rfConfig_t* config) {
  if (comm == nullptr) {
    return guarded([&] {
      required(newcomm, "newcomm") = nullptr;
      return rfCommInitRankConfig(newcomm, nranks, required(id, "the id of a new rank"), rank,
                                  config);
    });
  }
  return with_communicator(comm, [&](const CommPtr& parent) {
    required(newcomm, "newcomm") = nullptr;
    if (rank != -1) fail(rfInvalidArgument, "rank is {}; the ranks of comm pass -1", rank);
    const CommPtr child = make_child(*parent, config);
    return create_child(newcomm, *parent, child, grow_meeting(parent, nranks, id), config);
  });
}

rfResult_t rfCommSuspend(rfComm_t comm, int flags) {
  return with_communicator(comm, [&](const CommPtr& found) {
    if (flags != RF_SUSPEND_MEM) fail(rfInvalidArgument, "flags is {}; use RF_SUSPEND_MEM", flags);
    run_with_peers(found, [found] { suspend(*found); });
  });
}

rfResult_t rfCommResume(rfComm_t comm) {
  return with_communicator(
      comm, [](const CommPtr& found) { run_with_peers(found, [found] { resume(*found); }); });
}

rfResult_t rfCommFinalize(rfComm_t comm) {
  return with_communicator(comm, [](const CommPtr& found) {
    found->finalize();
    if (!found->health().dormant()) found->check();
  });
}

rfResult_t rfCommDestroy(rfComm_t comm) {
  return guarded([&] {
    // The handle stays while this waits, so that another thread can still abort.
    if (const CommPtr found = find_communicator(comm); found->state() == rfSuccess) {
      found->finalize();
    } else if (found->state() == rfInProgress) {
      found->abort();
    }
    let_go(remove_communicator(comm));
  });
}

rfResult_t rfCommAbort(rfComm_t comm) {
  return guarded([&] {
    CommPtr found = remove_communicator(comm);
    (void)found->state();  // a fault that is waiting to be collected is the better reason
    found->abort();
    let_go(std::move(found));
  });
}
