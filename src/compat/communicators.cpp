// Making communicators, and ending them.
#include <exception>
#include <span>
#include <thread>
#include <utility>

#include "compat/abi.hpp"
#include "compat/environment.hpp"
#include "compat/errors.hpp"
#include "compat/groups.hpp"
#include "compat/log.hpp"
#include "compat/settings.hpp"
#include "compat/states.hpp"

namespace rf::compat {
namespace {

bool is_under_way(rfResult_t result) { return result == rfSuccess || result == rfInProgress; }

/// Calls `create` with the translated config. A refused config leaves the handle null.
template <class Create>
Result with_config(const NcclConfig* given, rfComm_t parent, rfComm_t* made, Create create) {
  rfConfig_t config;
  const Result refusal = make_config(given, state_of(parent).non_blocking, config);
  if (refusal != Result::Success) {
    if (made != nullptr) *made = nullptr;
    return refusal;
  }
  const rfResult_t result = create(config);
  if (config.nonBlocking == 0 || !is_under_way(result)) return forward(result);
  change_state(*made, [](State& state) { state.non_blocking = true; });
  change_state(parent, [](State& state) { state.made_children = true; });
  note_in_progress();
  return Result::InProgress;
}

/// For communicators without a parent, whose children inherit their failure mode.
rfResult_t as_nccl_fails(rfResult_t created, const rfComm_t* comms, int count = 1) {
  if (!is_under_way(created)) {
    print_fatal(rfGetLastError(nullptr));
    return created;
  }
  for (rfComm_t comm : std::span(comms, count)) {
    rfCommSetFailureMode(comm, RF_FAILURE_PRINT | RF_FAILURE_HOLD_IF_WATCHED);
  }
  return created;
}

/// What fails it fails the communicator, so polling finds that.
Result finalize_in_background(rfComm_t comm) try {
  std::packaged_task<void()> task([comm] { rfCommFinalize(comm); });
  const std::shared_future<void> over = task.get_future().share();
  std::thread(std::move(task)).detach();
  change_state(comm, [&over](State& state) { state.finalizing = over; });
  set_ending(comm, Ending::Finalized);
  note_in_progress();
  return Result::InProgress;
} catch (const std::exception& error) {
  return refuse(Result::SystemError, {"ncclCommFinalize cannot start a thread: ", error.what()});
}

Result forget(rfComm_t comm, rfResult_t ended) {
  forget_state(comm);
  return forward(ended);
}

}  // namespace

RF_EXPORT Result ncclGetUniqueId(rfUniqueId* id) {
  rfConfig_t config;
  if (const Result refusal = make_config(nullptr, false, config); refusal != Result::Success) {
    return refusal;
  }
  const char* address = variable("NCCL_COMM_ID");
  if (address == nullptr || id == nullptr) return forward(rfGetUniqueIdConfig(id, &config));
  if (rfGetUniqueIdAt(id, address) == rfSuccess) return Result::Success;
  return refuse(Result::InvalidArgument, {"NCCL_COMM_ID: ", rfGetLastError(nullptr)});
}

RF_EXPORT Result ncclCommInitRankConfig(rfComm_t* comm, int ranks, rfUniqueId id, int rank,
                                        const NcclConfig* given) {
  return with_config(given, nullptr, comm, [&](rfConfig_t& config) {
    return as_nccl_fails(rfCommInitRankConfig(comm, ranks, id, rank, &config), comm);
  });
}

RF_EXPORT Result ncclCommInitRank(rfComm_t* comm, int ranks, rfUniqueId id, int rank) {
  return ncclCommInitRankConfig(comm, ranks, id, rank, nullptr);
}

// Every rank has the same ids in the same order, so all meet at the first.
RF_EXPORT Result ncclCommInitRankScalable(rfComm_t* comm, int ranks, int rank, int id_count,
                                          const rfUniqueId* ids, const NcclConfig* given) {
  if (ids == nullptr || id_count < 1) {
    return refuse(Result::InvalidArgument, {"ncclCommInitRankScalable needs at least one id"});
  }
  return ncclCommInitRankConfig(comm, ranks, ids[0], rank, given);
}

RF_EXPORT Result ncclCommInitAll(rfComm_t* comms, int count, const int* devices) {
  return with_config(nullptr, nullptr, comms, [&](rfConfig_t& config) {
    return as_nccl_fails(rfCommInitAllConfig(comms, count, devices, &config), comms, count);
  });
}

RF_EXPORT Result ncclCommSplit(rfComm_t comm, int color, int key, rfComm_t* child,
                               const NcclConfig* given) {
  return with_config(given, comm, child, [&](rfConfig_t& config) {
    return rfCommSplit(comm, color, key, child, &config);
  });
}

RF_EXPORT Result ncclCommShrink(rfComm_t comm, const int* excluded, int count, rfComm_t* child,
                                const NcclConfig* given, int flags) {
  return with_config(given, comm, child, [&](rfConfig_t& config) {
    // First, since a watchdog that saw the error would end the process.
    const Ending before = state_of(comm).ending;
    if (before == Ending::None) set_ending(comm, Ending::Shrunk);
    const rfResult_t result = rfCommShrink(comm, excluded, count, child, &config, flags);
    if (!is_under_way(result) || !has_failed(comm)) set_ending(comm, before);
    return result;
  });
}

RF_EXPORT Result ncclCommGetUniqueId(rfComm_t comm, rfUniqueId* id) {
  return forward(rfCommGetUniqueId(comm, id));
}

RF_EXPORT Result ncclCommGrow(rfComm_t comm, int ranks, const rfUniqueId* id, int rank,
                              rfComm_t* child, const NcclConfig* given) {
  return with_config(given, comm, child, [&](rfConfig_t& config) {
    const rfResult_t result = rfCommGrow(comm, ranks, id, rank, child, &config);
    return comm == nullptr ? as_nccl_fails(result, child) : result;
  });
}

// NCCL lets these four take a null communicator, as ranks without a colour have.
RF_EXPORT Result ncclCommRevoke(rfComm_t comm, int flags) {
  if (comm == nullptr) return Result::Success;
  const Ending before = state_of(comm).ending;
  if (before == Ending::Revoked || before == Ending::Finalized) {
    return refuse(Result::InvalidArgument, {"the communicator is revoked or finalized already"});
  }
  set_ending(comm, Ending::Revoked);
  const rfResult_t result = rfCommRevoke(comm, flags);
  if (result != rfSuccess) set_ending(comm, before);
  return forward(result);
}

RF_EXPORT Result ncclCommFinalize(rfComm_t comm) {
  const State state = state_of(comm);
  if (state.ending == Ending::Revoked) {
    return refuse(Result::InvalidArgument, {"a revoked communicator needs only ncclCommDestroy"});
  }
  if (comm == nullptr || state.ending == Ending::Shrunk) return Result::Success;
  if (state.non_blocking) return finalize_in_background(comm);
  const rfResult_t result = rfCommFinalize(comm);
  if (result == rfSuccess) set_ending(comm, Ending::Finalized);
  return forward(result);
}

// As NCCL's, it waits even with `blocking = 0`: there would be no handle left to poll. After a
// finalize that is over, there is nothing to wait for.
RF_EXPORT Result ncclCommDestroy(rfComm_t comm) {
  if (comm == nullptr) return Result::Success;
  while (is_busy(comm, state_of(comm)) && !has_failed(comm)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return forget(comm, rfCommDestroy(comm));
}

RF_EXPORT Result ncclCommAbort(rfComm_t comm) {
  return comm == nullptr ? Result::Success : forget(comm, rfCommAbort(comm));
}

RF_PROFILED(ncclGetUniqueId);
RF_PROFILED(ncclCommInitRankConfig);
RF_PROFILED(ncclCommInitRank);
RF_PROFILED(ncclCommInitRankScalable);
RF_PROFILED(ncclCommInitAll);
RF_PROFILED(ncclCommSplit);
RF_PROFILED(ncclCommShrink);
RF_PROFILED(ncclCommGetUniqueId);
RF_PROFILED(ncclCommGrow);
RF_PROFILED(ncclCommRevoke);
RF_PROFILED(ncclCommFinalize);
RF_PROFILED(ncclCommDestroy);
RF_PROFILED(ncclCommAbort);

}  // namespace rf::compat
