// Collectives and operators, whose arguments pass through unchanged.
#include "compat/abi.hpp"
#include "compat/errors.hpp"

namespace rf::compat {

RF_EXPORT Result ncclAllReduce(const void* send, void* recv, size_t count, rfDataType_t type,
                               rfRedOp_t op, rfComm_t comm, void* stream) {
  return forward(rfAllReduce(send, recv, count, type, op, comm, stream));
}

RF_EXPORT Result ncclBroadcast(const void* send, void* recv, size_t count, rfDataType_t type,
                               int root, rfComm_t comm, void* stream) {
  return forward(rfBroadcast(send, recv, count, type, root, comm, stream));
}

RF_EXPORT Result ncclBcast(void* buffer, size_t count, rfDataType_t type, int root, rfComm_t comm,
                           void* stream) {
  return forward(rfBcast(buffer, count, type, root, comm, stream));
}

RF_EXPORT Result ncclReduce(const void* send, void* recv, size_t count, rfDataType_t type,
                            rfRedOp_t op, int root, rfComm_t comm, void* stream) {
  return forward(rfReduce(send, recv, count, type, op, root, comm, stream));
}

RF_EXPORT Result ncclAllGather(const void* send, void* recv, size_t count, rfDataType_t type,
                               rfComm_t comm, void* stream) {
  return forward(rfAllGather(send, recv, count, type, comm, stream));
}

RF_EXPORT Result ncclReduceScatter(const void* send, void* recv, size_t count, rfDataType_t type,
                                   rfRedOp_t op, rfComm_t comm, void* stream) {
  return forward(rfReduceScatter(send, recv, count, type, op, comm, stream));
}

RF_EXPORT Result ncclAlltoAll(const void* send, void* recv, size_t count, rfDataType_t type,
                              rfComm_t comm, void* stream) {
  return forward(rfAlltoAll(send, recv, count, type, comm, stream));
}

RF_EXPORT Result ncclAlltoAllv(const void* send, const size_t* send_counts,
                               const size_t* send_offsets, void* recv, const size_t* recv_counts,
                               const size_t* recv_offsets, rfDataType_t type, rfComm_t comm,
                               void* stream) {
  return forward(rfAlltoAllv(send, send_counts, send_offsets, recv, recv_counts, recv_offsets, type,
                             comm, stream));
}

RF_EXPORT Result ncclGather(const void* send, void* recv, size_t count, rfDataType_t type, int root,
                            rfComm_t comm, void* stream) {
  return forward(rfGather(send, recv, count, type, root, comm, stream));
}

RF_EXPORT Result ncclScatter(const void* send, void* recv, size_t count, rfDataType_t type,
                             int root, rfComm_t comm, void* stream) {
  return forward(rfScatter(send, recv, count, type, root, comm, stream));
}

RF_EXPORT Result ncclSend(const void* send, size_t count, rfDataType_t type, int peer,
                          rfComm_t comm, void* stream) {
  return forward(rfSend(send, count, type, peer, comm, stream));
}

RF_EXPORT Result ncclRecv(void* recv, size_t count, rfDataType_t type, int peer, rfComm_t comm,
                          void* stream) {
  return forward(rfRecv(recv, count, type, peer, comm, stream));
}

RF_EXPORT Result ncclRedOpCreatePreMulSum(rfRedOp_t* op, const void* scalar, rfDataType_t type,
                                          rfScalarResidence_t residence, rfComm_t comm) {
  return forward(rfRedOpCreatePreMulSum(op, scalar, type, residence, comm));
}

RF_EXPORT Result ncclRedOpDestroy(rfRedOp_t op, rfComm_t comm) {
  return forward(rfRedOpDestroy(op, comm));
}

// RCCL's first spelling of two names.
RF_EXPORT Result ncclAllToAll(const void* send, void* recv, size_t count, rfDataType_t type,
                              rfComm_t comm, void* stream) {
  return ncclAlltoAll(send, recv, count, type, comm, stream);
}

RF_EXPORT Result ncclAllToAllv(const void* send, const size_t* send_counts,
                               const size_t* send_offsets, void* recv, const size_t* recv_counts,
                               const size_t* recv_offsets, rfDataType_t type, rfComm_t comm,
                               void* stream) {
  return ncclAlltoAllv(send, send_counts, send_offsets, recv, recv_counts, recv_offsets, type, comm,
                       stream);
}

RF_PROFILED(ncclAllReduce);
RF_PROFILED(ncclBroadcast);
RF_PROFILED(ncclBcast);
RF_PROFILED(ncclReduce);
RF_PROFILED(ncclAllGather);
RF_PROFILED(ncclReduceScatter);
RF_PROFILED(ncclAlltoAll);
RF_PROFILED(ncclAlltoAllv);
RF_PROFILED(ncclGather);
RF_PROFILED(ncclScatter);
RF_PROFILED(ncclSend);
RF_PROFILED(ncclRecv);
RF_PROFILED(ncclRedOpCreatePreMulSum);
RF_PROFILED(ncclRedOpDestroy);
RF_PROFILED(ncclAllToAll);
RF_PROFILED(ncclAllToAllv);

}  // namespace rf::compat
