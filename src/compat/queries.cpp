// What the library and a communicator say of themselves.
#include <new>
#include <string>
#include <unordered_map>

#include "compat/abi.hpp"
#include "compat/errors.hpp"

struct ncclComm;

namespace rf::compat {

using Dump = std::unordered_map<std::string, std::string>;

namespace {

/// It must not wait or fail, or the dump that explains a hang is lost. Each value is JSON.
void describe(rfComm_t comm, Dump& dump) {
  rfResult_t state = rfSuccess;
  if (rfCommGetAsyncError(comm, &state) != rfSuccess) return;
  dump["ringfenceResult"] = std::to_string(state);
  rfCommInfo_t info{};
  if (state == rfInProgress || get_info(comm, info) != rfSuccess) return;
  dump["rank"] = std::to_string(info.rank);
  dump["nRanks"] = std::to_string(info.ranks);
  dump["nNodes"] = std::to_string(info.nodes);
  dump["collectives"] = std::to_string(info.calls);
}

}  // namespace

RF_EXPORT Result ncclGetVersion(int* version) {
  if (version == nullptr) return refuse(Result::InvalidArgument, {"version is null"});
  *version = kNcclVersion;
  return Result::Success;
}

RF_EXPORT Result ncclCommCount(rfComm_t comm, int* count) {
  return forward(rfCommCount(comm, count));
}

RF_EXPORT Result ncclCommUserRank(rfComm_t comm, int* rank) {
  return forward(rfCommUserRank(comm, rank));
}

RF_EXPORT Result ncclCommCuDevice(rfComm_t comm, int* device) {
  return forward(rfCommDevice(comm, device));
}

RF_EXPORT Result ncclCommQueryProperties(rfComm_t comm, Properties* properties) {
  constexpr size_t kMostBytes = 4096;
  Properties known;
  if (!read_versioned(properties, offsetof(Properties, device_api), kMagic, known) ||
      known.head.size > kMostBytes) {
    return refuse(Result::InvalidUsage,
                  {"props isn't initialized; start from NCCL_COMM_PROPERTIES_INITIALIZER"});
  }
  rfCommInfo_t info{};
  if (const rfResult_t result = get_info(comm, info); result != rfSuccess) return forward(result);
  known = {.head = known.head,
           .rank = info.rank,
           .ranks = info.ranks,
           .device = info.device,
           .system_device = info.device,
           // XLA takes a team's size, not `device_api`, for leave to read windows in a kernel.
           .teams = info.ranks,
           .id = info.id};
  std::memset(static_cast<void*>(properties), 0, known.head.size);
  std::memcpy(properties, &known, std::min(known.head.size, sizeof known));
  return Result::Success;
}

RF_PROFILED(ncclGetVersion);
RF_PROFILED(ncclCommCount);
RF_PROFILED(ncclCommUserRank);
RF_PROFILED(ncclCommCuDevice);
RF_PROFILED(ncclCommQueryProperties);

}  // namespace rf::compat

// RCCL's one C++ function, which PyTorch calls for its flight recorder.
RF_API rf::compat::Result ncclCommDump(ncclComm* comm, rf::compat::Dump& dump) try {
  rf::compat::describe(reinterpret_cast<rfComm_t>(comm), dump);
  return rf::compat::Result::Success;
} catch (const std::bad_alloc&) {
  return rf::compat::refuse(rf::compat::Result::SystemError, {rf::compat::kNoMemory});
}
