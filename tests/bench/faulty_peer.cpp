// A library with the least of NCCL's ABI that the benchmark needs, on Ringfence's host ranks. On
// its last rank, FAULT makes an all-reduce of more than 64 elements go wrong in the way it names.
#include <ringfence/ringfence.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

bool has_fault(std::string_view fault, rfComm_t comm, size_t count) {
  const char* chosen = std::getenv("FAULT");
  int rank = 0;
  int ranks = 0;
  rfCommUserRank(comm, &rank);
  rfCommCount(comm, &ranks);
  return chosen != nullptr && chosen == fault && rank == ranks - 1 && count > 64;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// The elements are float32.
rfResult_t ncclAllReduce(const void* send, void* recv, size_t count, rfDataType_t type,
                         rfRedOp_t op, rfComm_t comm, void* stream) {
  if (has_fault("error", comm, count)) return rfSystemError;
  if (has_fault("crash", comm, count)) std::raise(SIGKILL);
  if (has_fault("exit", comm, count)) _exit(0);
  if (has_fault("unwritten", comm, count)) {
    std::vector<float> elsewhere(count);
    return rfAllReduce(send, elsewhere.data(), count, type, op, comm, stream);
  }
  const rfResult_t result = rfAllReduce(send, recv, count, type, op, comm, stream);
  if (has_fault("last_bit", comm, count)) static_cast<char*>(recv)[4 * (count - 1)] ^= 1;
  return result;
}

rfResult_t ncclGetVersion(int* version) {
  *version = 21203;
  return rfSuccess;
}
const char* ncclGetErrorString(rfResult_t result) { return rfGetErrorString(result); }
rfResult_t ncclGetUniqueId(rfUniqueId* id) { return rfGetUniqueId(id); }
rfResult_t ncclCommInitRank(rfComm_t* comm, int ranks, rfUniqueId id, int rank) {
  return rfCommInitRank(comm, ranks, id, rank);
}
rfResult_t ncclCommDestroy(rfComm_t comm) { return rfCommDestroy(comm); }
rfResult_t ncclCommAbort(rfComm_t comm) { return rfCommAbort(comm); }
rfResult_t ncclCommGetAsyncError(rfComm_t comm, rfResult_t* error) {
  return rfCommGetAsyncError(comm, error);
}
rfResult_t ncclGroupStart() { return rfGroupStart(); }
rfResult_t ncclGroupEnd() { return rfGroupEnd(); }
rfResult_t ncclBroadcast(const void* send, void* recv, size_t count, rfDataType_t type, int root,
                         rfComm_t comm, void* stream) {
  return rfBroadcast(send, recv, count, type, root, comm, stream);
}
rfResult_t ncclReduce(const void* send, void* recv, size_t count, rfDataType_t type, rfRedOp_t op,
                      int root, rfComm_t comm, void* stream) {
  return rfReduce(send, recv, count, type, op, root, comm, stream);
}
rfResult_t ncclAllGather(const void* send, void* recv, size_t count, rfDataType_t type,
                         rfComm_t comm, void* stream) {
  return rfAllGather(send, recv, count, type, comm, stream);
}
rfResult_t ncclReduceScatter(const void* send, void* recv, size_t count, rfDataType_t type,
                             rfRedOp_t op, rfComm_t comm, void* stream) {
  return rfReduceScatter(send, recv, count, type, op, comm, stream);
}
rfResult_t ncclSend(const void* send, size_t count, rfDataType_t type, int peer, rfComm_t comm,
                    void* stream) {
  return rfSend(send, count, type, peer, comm, stream);
}
rfResult_t ncclRecv(void* recv, size_t count, rfDataType_t type, int peer, rfComm_t comm,
                    void* stream) {
  return rfRecv(recv, count, type, peer, comm, stream);
}
}
#pragma GCC visibility pop
