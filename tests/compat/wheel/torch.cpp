// Imports what PyTorch's ROCm build does, and runs an all-reduce on two host ranks.
#include <rccl/rccl.h>

#include <array>
#include <cstdio>

#pragma GCC visibility push(default)
extern "C" {
// Imported by PyTorch, and left out of our header since the drop-in refuses them.
int ncclDevCommCreate();
int ncclDevCommDestroy();

const void* const* imports() {
  const auto all = [](auto*... functions) {
    return std::array<const void*, sizeof...(functions) + 1>{
        reinterpret_cast<const void*>(functions)...};
  };
  static const auto kImports =
      all(ncclAllGather, ncclAllReduce, ncclAllToAll, ncclAllToAllv, ncclBcast, ncclBroadcast,
          ncclCommAbort, ncclCommCount, ncclCommDeregister, ncclCommDestroy, ncclCommDump,
          ncclCommFinalize, ncclCommGetAsyncError, ncclCommInitAll, ncclCommInitRank,
          ncclCommInitRankConfig, ncclCommInitRankScalable, ncclCommRegister, ncclCommShrink,
          ncclCommSplit, ncclCommUserRank, ncclCommWindowDeregister, ncclCommWindowRegister,
          ncclDevCommCreate, ncclDevCommDestroy, ncclGetErrorString, ncclGetLastError,
          ncclGetUniqueId, ncclGetVersion, ncclGroupEnd, ncclGroupSimulateEnd, ncclGroupStart,
          ncclMemAlloc, ncclMemFree, ncclRecv, ncclRedOpCreatePreMulSum, ncclRedOpDestroy,
          ncclReduce, ncclReduceScatter, ncclSend);
  return kImports.data();
}

void all_reduce() {
  std::array<ncclComm_t, 2> comms{};
  std::array data{1, 2};
  ncclResult_t result = ncclCommInitAll(comms.data(), 2, nullptr);
  if (result == ncclSuccess) {
    ncclGroupStart();
    for (size_t rank = 0; rank < 2; ++rank) {
      ncclAllReduce(&data[rank], &data[rank], 1, ncclInt32, ncclSum, comms[rank], nullptr);
    }
    result = ncclGroupEnd();
  }
  if (result == ncclSuccess) {
    std::printf("sums %d %d\n", data[0], data[1]);
  } else {
    std::printf("error %d: %s\n", result, ncclGetLastError(nullptr));
  }
  for (ncclComm_t comm : comms) ncclCommDestroy(comm);
  (void)std::fflush(stdout);
}
}
#pragma GCC visibility pop
