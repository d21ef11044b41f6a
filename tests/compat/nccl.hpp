// NCCL's interface as a caller's compiler sees it, with no type or constant taken from Ringfence.
#pragma once

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>

struct ncclComm;
int ncclCommDump(ncclComm*, std::unordered_map<std::string, std::string>&);

namespace nccl {

enum : int {
  kSuccess,
  kSystemError = 2,
  kInvalidArgument = 4,
  kInvalidUsage,
  kRemoteError,
  kInProgress
};
enum : int { kInt8 = 0, kInt32 = 2, kFloat32 = 7 };
enum : int { kShrinkAbort = 1, kSuspendMem = 1, kStatSuspended = 1 };
enum : int { kSum = 0, kMax = 2 };

using Comm = void*;
struct Id {
  char bytes[128];
};

/// As in 2.17, the first release with more than `blocking`.
struct Config {
  size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = 21700;
  int blocking = INT_MIN;
  int cluster_size = INT_MIN;
  int min_ctas = INT_MIN;
  int max_ctas = INT_MIN;
  const char* net_name = nullptr;
};

struct CallConfig {
  size_t size = sizeof(CallConfig);
  unsigned magic = 0xcafebeef;
  unsigned version = 23200;
  void* extensions = nullptr;
  int min_ctas = INT_MIN;
  int max_ctas = INT_MIN;
  std::array<int, 2> other_ctas{INT_MIN, INT_MIN};
  const char* algorithms = nullptr;
  int force = 1;
  int policy = INT_MIN;
  uint64_t tag = 0;
  void* event = nullptr;
};

struct SimInfo {
  size_t size = sizeof(SimInfo);
  unsigned magic = 0x74685283;
  unsigned version = 22200;
  float microseconds = -1;
};

struct Properties {
  size_t size = sizeof(Properties);
  unsigned magic = 0xcafebeef;
  unsigned version = 29900;
  int rank = -1;
  int ranks = -1;
  std::array<int, 2> devices{};
  bool device_api = true;
  bool multicast = true;
  int gin_type = -1;
  int teams = -1;
  std::array<uint8_t, 188> later{};
};

extern "C" {
int ncclCommQueryProperties(Comm, Properties*);
int ncclAllReduceConfig(const void*, void*, size_t, int, int, Comm, void*, const CallConfig*);
int ncclGetVersion(int*);
const char* ncclGetErrorString(int);
const char* ncclGetLastError(Comm);
int ncclGetUniqueId(Id*);
int ncclCommInitRank(Comm*, int, Id, int);
int ncclCommInitRankConfig(Comm*, int, Id, int, const void*);
int ncclCommInitRankScalable(Comm*, int, int, int, Id*, const void*);
int ncclCommInitAll(Comm*, int, const int*);
int ncclCommSplit(Comm, int, int, Comm*, const void*);
int ncclCommShrink(Comm, int*, int, Comm*, const void*, int);
int ncclCommGetUniqueId(Comm, Id*);
int ncclCommGrow(Comm, int, const Id*, int, Comm*, const void*);
int ncclCommRevoke(Comm, int);
int ncclCommSuspend(Comm, int);
int ncclCommResume(Comm);
int ncclCommMemStats(Comm, int, uint64_t*);
int ncclCommFinalize(Comm);
int ncclCommDestroy(Comm);
int ncclCommAbort(Comm);
int ncclCommGetAsyncError(Comm, int*);
int ncclCommCount(Comm, int*);
int ncclCommUserRank(Comm, int*);
int ncclCommCuDevice(Comm, int*);
int ncclMemAlloc(void**, size_t);
int ncclMemFree(void*);
int ncclCommRegister(Comm, void*, size_t, void**);
int ncclCommDeregister(Comm, void*);
int ncclCommWindowRegister(Comm, void*, size_t, void**, int);
int ncclCommWindowDeregister(Comm, void*);
int ncclPutSignal(const void*, size_t, int, int, void*, size_t, int, int, unsigned, Comm, void*);
int ncclSignal(int, int, int, unsigned, Comm, void*);
int ncclWaitSignal(int, int* count_peer_signal_context, Comm, void*);
int ncclRedOpCreatePreMulSum(int*, void*, int, int, Comm);
int ncclRedOpDestroy(int, Comm);
int ncclAllReduce(const void*, void*, size_t, int, int, Comm, void*);
int ncclReduce(const void*, void*, size_t, int, int, int, Comm, void*);
int ncclReduceScatter(const void*, void*, size_t, int, int, Comm, void*);
int ncclBroadcast(const void*, void*, size_t, int, int, Comm, void*);
int ncclBcast(void*, size_t, int, int, Comm, void*);
int ncclAllGather(const void*, void*, size_t, int, Comm, void*);
int ncclGather(const void*, void*, size_t, int, int, Comm, void*);
int ncclScatter(const void*, void*, size_t, int, int, Comm, void*);
int ncclAlltoAll(const void*, void*, size_t, int, Comm, void*);
decltype(ncclAlltoAll) ncclAllToAll;
int ncclAlltoAllv(const void*, const size_t*, const size_t*, void*, const size_t*, const size_t*,
                  int, Comm, void*);
decltype(ncclAlltoAllv) ncclAllToAllv;
int ncclSend(const void*, size_t, int, int, Comm, void*);
int ncclRecv(void*, size_t, int, int, Comm, void*);
int ncclGroupStart();
int ncclGroupEnd();
int ncclGroupSimulateEnd(SimInfo*);
}

}  // namespace nccl
