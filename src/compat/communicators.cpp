// Communicators, groups and memory.
#include <array>
#include <span>
#include <utility>

#include "compat/abi.hpp"
#include "compat/ended.hpp"
#include "compat/errors.hpp"
#include "compat/log.hpp"
#include "compat/settings.hpp"

namespace rf::compat {
namespace {

// A caller that creates non-blocking communicators in a group polls them only if the group's end
// says that they are in progress.
thread_local int group_depth = 0;
thread_local bool group_in_progress = false;

/// Calls `create` with the translated config. A refused config leaves the handle null.
template <class Create>
Result with_config(const NcclConfig* given, rfComm_t* made, Create create) {
  start_logging();
  rfConfig_t config;
  if (const Result refusal = make_config(given, config); refusal != Result::Success) {
    if (made != nullptr) *made = nullptr;
    return refusal;
  }
  const rfResult_t result = create(config);
  if (result == rfInProgress && group_depth > 0) group_in_progress = true;
  return forward(result);
}

/// For communicators without a parent, whose children inherit their failure mode.
rfResult_t as_nccl_fails(rfResult_t created, const rfComm_t* comms, int count = 1) {
  if (created != rfSuccess && created != rfInProgress) {
    print_fatal(rfGetLastError(nullptr));
    return created;
  }
  for (rfComm_t comm : std::span(comms, count)) {
    rfCommSetFailureMode(comm, RF_FAILURE_PRINT | RF_FAILURE_HOLD_IF_WATCHED);
  }
  return created;
}

Result end(rfComm_t comm, rfResult_t (*call)(rfComm_t)) {
  if (comm == nullptr) return Result::Success;
  const Result result = forward(call(comm));
  set_ending(comm, Ending::None);
  return result;
}

/// After a non-blocking split or shrink, NCCL's callers poll the parent and then use the child at
/// once. Finishing before we return suits them, and those that poll the child.
const rfConfig_t* for_child(const NcclConfig* given, rfConfig_t& config) {
  config.nonBlocking = 0;
  return given != nullptr ? &config : nullptr;
}

}  // namespace

RF_EXPORT Result ncclGetVersion(int* version) {
  if (version == nullptr) return refuse(Result::InvalidArgument, {"version is null"});
  *version = kNcclVersion;
  return Result::Success;
}

RF_EXPORT Result ncclGetUniqueId(rfUniqueId* id) {
  return with_config(nullptr, nullptr,
                     [&](rfConfig_t& config) { return rfGetUniqueIdConfig(id, &config); });
}

RF_EXPORT Result ncclCommInitRankConfig(rfComm_t* comm, int ranks, rfUniqueId id, int rank,
                                        const NcclConfig* given) {
  return with_config(given, comm, [&](rfConfig_t& config) {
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
  return with_config(nullptr, nullptr, [&](rfConfig_t& config) {
    return as_nccl_fails(rfCommInitAllConfig(comms, count, devices, &config), comms, count);
  });
}

RF_EXPORT Result ncclCommSplit(rfComm_t comm, int color, int key, rfComm_t* child,
                               const NcclConfig* given) {
  return with_config(given, child, [&](rfConfig_t& config) {
    return rfCommSplit(comm, color, key, child, for_child(given, config));
  });
}

RF_EXPORT Result ncclCommShrink(rfComm_t comm, const int* excluded, int count, rfComm_t* child,
                                const NcclConfig* given, int flags) {
  return with_config(given, child, [&](rfConfig_t& config) {
    // First, since a watchdog that saw the error would end the process.
    const Ending before = ending_of(comm);
    if (before == Ending::None) set_ending(comm, Ending::Shrunk);
    const rfResult_t result =
        rfCommShrink(comm, excluded, count, child, for_child(given, config), flags);
    if (result != rfSuccess || !has_failed(comm)) set_ending(comm, before);
    return result;
  });
}

RF_EXPORT Result ncclCommGetUniqueId(rfComm_t comm, rfUniqueId* id) {
  return forward(rfCommGetUniqueId(comm, id));
}

RF_EXPORT Result ncclCommGrow(rfComm_t comm, int ranks, const rfUniqueId* id, int rank,
                              rfComm_t* child, const NcclConfig* given) {
  return with_config(given, child, [&](rfConfig_t& config) {
    if (comm == nullptr)
      return as_nccl_fails(rfCommGrow(comm, ranks, id, rank, child, &config), child);
    return rfCommGrow(comm, ranks, id, rank, child, given != nullptr ? &config : nullptr);
  });
}

// NCCL ignores the flags that it doesn't know, and does nothing without this one.
RF_EXPORT Result ncclCommSuspend(rfComm_t comm, int flags) {
  int ranks = 0;
  return forward((flags & RF_SUSPEND_MEM) != 0 ? rfCommSuspend(comm, RF_SUSPEND_MEM)
                                               : rfCommCount(comm, &ranks));
}

RF_EXPORT Result ncclCommResume(rfComm_t comm) { return forward(rfCommResume(comm)); }

RF_EXPORT Result ncclCommMemStats(rfComm_t comm, int statistic, uint64_t* value) {
  rfCommInfo_t info{};
  info.size = sizeof info;
  if (const rfResult_t result = rfCommGetInfo(comm, &info); result != rfSuccess) {
    return forward(result);
  }
  const uint64_t kept = info.deviceBytes - info.suspendableBytes;
  const std::array<uint64_t, 4> statistics{info.suspendableBytes, info.suspended != 0 ? 1U : 0U,
                                           kept, info.deviceBytes};
  if (value == nullptr || statistic < 0 || statistic >= std::ssize(statistics)) {
    return refuse(Result::InvalidArgument, {"value is null, or stat is no ncclCommMemStat_t"});
  }
  *value = statistics.at(statistic);
  return Result::Success;
}

// NCCL lets these four take a null communicator, as ranks without a colour have.
RF_EXPORT Result ncclCommRevoke(rfComm_t comm, int flags) {
  if (comm == nullptr) return Result::Success;
  const Ending before = ending_of(comm);
  if (before == Ending::Revoked || before == Ending::Finalized) {
    return refuse(Result::InvalidArgument, {"the communicator is revoked or finalized already"});
  }
  set_ending(comm, Ending::Revoked);
  const rfResult_t result = rfCommRevoke(comm, flags);
  if (result != rfSuccess) set_ending(comm, before);
  return forward(result);
}

RF_EXPORT Result ncclCommFinalize(rfComm_t comm) {
  const Ending ending = ending_of(comm);
  if (ending == Ending::Revoked) {
    return refuse(Result::InvalidArgument, {"a revoked communicator needs only ncclCommDestroy"});
  }
  if (comm == nullptr || ending == Ending::Shrunk) return Result::Success;
  const rfResult_t result = rfCommFinalize(comm);
  if (result == rfSuccess) set_ending(comm, Ending::Finalized);
  return forward(result);
}

RF_EXPORT Result ncclCommDestroy(rfComm_t comm) { return end(comm, rfCommDestroy); }

RF_EXPORT Result ncclCommAbort(rfComm_t comm) { return end(comm, rfCommAbort); }

RF_EXPORT Result ncclCommCount(rfComm_t comm, int* count) {
  return forward(rfCommCount(comm, count));
}

RF_EXPORT Result ncclCommUserRank(rfComm_t comm, int* rank) {
  return forward(rfCommUserRank(comm, rank));
}

RF_EXPORT Result ncclCommCuDevice(rfComm_t comm, int* device) {
  return forward(rfCommDevice(comm, device));
}

RF_EXPORT Result ncclGroupStart() {
  const rfResult_t result = rfGroupStart();
  if (result == rfSuccess) ++group_depth;
  return forward(result);
}

RF_EXPORT Result ncclGroupEnd() {
  const Result result = forward(rfGroupEnd());
  if (group_depth > 0) --group_depth;
  const bool in_progress = group_depth == 0 && std::exchange(group_in_progress, false);
  return result == Result::Success && in_progress ? Result::InProgress : result;
}

// The group has to end, or every later call on this thread would be queued and never run.
RF_EXPORT Result ncclGroupSimulateEnd() {
  const Result result = ncclGroupEnd();
  if (result != Result::Success && result != Result::InProgress) return result;
  return refuse(Result::InvalidUsage, {"ncclGroupSimulateEnd: Ringfence doesn't offer time "
                                       "estimates; the group's calls were run"});
}

RF_EXPORT Result ncclMemAlloc(void** pointer, size_t size) {
  return forward(rfMemAlloc(pointer, size));
}

RF_EXPORT Result ncclMemFree(void* pointer) { return forward(rfMemFree(pointer)); }

RF_EXPORT Result ncclCommRegister(rfComm_t comm, void* buffer, size_t size, void** handle) {
  return forward(rfCommRegister(comm, buffer, size, handle));
}

RF_EXPORT Result ncclCommDeregister(rfComm_t comm, void* handle) {
  return forward(rfCommDeregister(comm, handle));
}

// A window is a registration: collectives use it zero-copy. Kernels cannot read the handle.
RF_EXPORT Result ncclCommWindowRegister(rfComm_t comm, void* buffer, size_t size, void** window,
                                        int flags) {
  if ((flags & ~(kWindowSymmetric | kWindowStrictOrdering)) != 0) {
    return refuse(Result::InvalidUsage,
                  {"ncclCommWindowRegister: Ringfence offers windows for collectives only; use "
                   "NCCL_WIN_DEFAULT or NCCL_WIN_COLL_SYMMETRIC"});
  }
  return ncclCommRegister(comm, buffer, size, window);
}

RF_EXPORT Result ncclCommWindowDeregister(rfComm_t comm, void* window) {
  return ncclCommDeregister(comm, window);
}

RF_PROFILED(ncclGetVersion);
RF_PROFILED(ncclGetUniqueId);
RF_PROFILED(ncclCommInitRankConfig);
RF_PROFILED(ncclCommInitRank);
RF_PROFILED(ncclCommInitRankScalable);
RF_PROFILED(ncclCommInitAll);
RF_PROFILED(ncclCommSplit);
RF_PROFILED(ncclCommShrink);
RF_PROFILED(ncclCommGetUniqueId);
RF_PROFILED(ncclCommGrow);
RF_PROFILED(ncclCommSuspend);
RF_PROFILED(ncclCommResume);
RF_PROFILED(ncclCommMemStats);
RF_PROFILED(ncclCommRevoke);
RF_PROFILED(ncclCommFinalize);
RF_PROFILED(ncclCommDestroy);
RF_PROFILED(ncclCommAbort);
RF_PROFILED(ncclCommCount);
RF_PROFILED(ncclCommUserRank);
RF_PROFILED(ncclCommCuDevice);
RF_PROFILED(ncclGroupStart);
RF_PROFILED(ncclGroupEnd);
RF_PROFILED(ncclGroupSimulateEnd);
RF_PROFILED(ncclMemAlloc);
RF_PROFILED(ncclMemFree);
RF_PROFILED(ncclCommRegister);
RF_PROFILED(ncclCommDeregister);
RF_PROFILED(ncclCommWindowRegister);
RF_PROFILED(ncclCommWindowDeregister);

}  // namespace rf::compat
