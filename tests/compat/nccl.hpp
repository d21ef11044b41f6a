// NCCL's interface as a caller's compiler sees it, with no type or constant taken from Ringfence.
#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>

namespace nccl {

enum : int { kSuccess, kInvalidArgument = 4, kInvalidUsage, kRemoteError, kInProgress };
enum : int { kInt32 = 2, kFloat32 = 7 };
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

extern "C" {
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
int ncclGroupSimulateEnd(void*);
}

}  // namespace nccl
