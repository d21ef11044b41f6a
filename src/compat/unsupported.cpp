// The rest of what NCCL and RCCL export. Each name must be here: a program that imports it has to
// start, and where a framework also loads its own copy of NCCL, a name that we lacked would reach
// that copy with one of our handles. None reads its arguments, so none declares them.
#include "compat/abi.hpp"
#include "compat/errors.hpp"

namespace rf::compat {
namespace {

constexpr const char* kDeviceApi = "NCCL's device API; use collectives from the host";
constexpr const char* kParameters = "NCCL's parameters; `ringfence doctor` lists its settings";
constexpr const char* kMsccl = "MSCCL's algorithms; use the plain collectives";

Result unsupported(const char* call, const char* what) {
  return refuse(Result::InvalidUsage, {call, ": Ringfence doesn't offer ", what});
}

}  // namespace

#define RF_UNSUPPORTED(name, what)                             \
  RF_EXPORT Result name() { return unsupported(#name, what); } \
  RF_PROFILED(name)

/// For calls that return no result code: they leave the message, and an answer that is never valid.
#define RF_UNSUPPORTED_QUERY(name, what, ...)      \
  RF_EXPORT auto name() -> decltype(__VA_ARGS__) { \
    unsupported(#name, what);                      \
    return __VA_ARGS__;                            \
  }                                                \
  RF_PROFILED(name)

RF_UNSUPPORTED(ncclDevCommCreate, kDeviceApi);
RF_UNSUPPORTED(ncclDevCommDestroy, kDeviceApi);
RF_UNSUPPORTED(ncclWinGetUserPtr, kDeviceApi);
RF_UNSUPPORTED(ncclGetCftDeviceLeInfo, kDeviceApi);
RF_UNSUPPORTED(ncclGetLsaDevicePointer, kDeviceApi);
RF_UNSUPPORTED(ncclGetLsaMultimemDevicePointer, kDeviceApi);
RF_UNSUPPORTED(ncclGetMultimemDeviceLeInfo, kDeviceApi);
RF_UNSUPPORTED(ncclGetMultimemDevicePointer, kDeviceApi);
RF_UNSUPPORTED(ncclGetPeerDeviceLeInfo, kDeviceApi);
RF_UNSUPPORTED(ncclGetPeerDevicePointer, kDeviceApi);
RF_UNSUPPORTED(ncclGinBarrierCreateRequirement, kDeviceApi);
RF_UNSUPPORTED(ncclGinInboxA2ACreateRequirement, kDeviceApi);
RF_UNSUPPORTED(ncclGinOutboxCreateRequirement, kDeviceApi);
RF_UNSUPPORTED(ncclLLA2ACreateRequirement, kDeviceApi);
RF_UNSUPPORTED(ncclLsaBarrierCreateRequirement, kDeviceApi);
RF_UNSUPPORTED_QUERY(ncclLLA2ACalcSlots, kDeviceApi, -1);
RF_UNSUPPORTED_QUERY(ncclTeamRankToLsa, kDeviceApi, -1);
RF_UNSUPPORTED_QUERY(ncclTeamRankToWorld, kDeviceApi, -1);
RF_UNSUPPORTED_QUERY(ncclTeamCft, kDeviceApi, Team{0, -1, 0});
RF_UNSUPPORTED_QUERY(ncclTeamCftMultimem, kDeviceApi, Team{0, -1, 0});
RF_UNSUPPORTED_QUERY(ncclTeamLsa, kDeviceApi, Team{0, -1, 0});
RF_UNSUPPORTED_QUERY(ncclTeamRail, kDeviceApi, Team{0, -1, 0});
RF_UNSUPPORTED_QUERY(ncclTeamWorld, kDeviceApi, Team{0, -1, 0});

RF_UNSUPPORTED(ncclParamBind, kParameters);
RF_UNSUPPORTED(ncclParamGet, kParameters);
RF_UNSUPPORTED(ncclParamGetAllParameterKeys, kParameters);
RF_UNSUPPORTED(ncclParamGetParameter, kParameters);
RF_UNSUPPORTED(ncclParamGetStr, kParameters);
RF_UNSUPPORTED(ncclParamGetI8, kParameters);
RF_UNSUPPORTED(ncclParamGetI16, kParameters);
RF_UNSUPPORTED(ncclParamGetI32, kParameters);
RF_UNSUPPORTED(ncclParamGetI64, kParameters);
RF_UNSUPPORTED(ncclParamGetU8, kParameters);
RF_UNSUPPORTED(ncclParamGetU16, kParameters);
RF_UNSUPPORTED(ncclParamGetU32, kParameters);
RF_UNSUPPORTED(ncclParamGetU64, kParameters);
RF_UNSUPPORTED_QUERY(ncclParamDumpAll, kParameters, void());

RF_UNSUPPORTED(mscclLoadAlgo, kMsccl);
RF_UNSUPPORTED(mscclRunAlgo, kMsccl);
RF_UNSUPPORTED(mscclUnloadAlgo, kMsccl);

RF_UNSUPPORTED(ncclAllReduceWithBias, "a fused bias; add it after ncclAllReduce");
RF_UNSUPPORTED(ncclCommInitRankMulti, "virtual devices; ncclCommInitRank lets ranks share a GPU");
RF_UNSUPPORTED(ncclSetEncryption, "encryption");

}  // namespace rf::compat
