// The C API: collectives, sends and receives, and operators.
#include <cstring>

#include "api/boundary.hpp"
#include "comm/fused_calls.hpp"

using namespace rf;  // NOLINT(google-build-using-namespace): this file is the C API

rfResult_t rfAllReduce(const void* sendbuff, void* recvbuff, size_t count, rfDataType_t datatype,
                       rfRedOp_t op, rfComm_t comm, void* stream) {
  return submit(comm, {Collective::AllReduce, sendbuff, recvbuff, count, datatype, op, 0, stream});
}

rfResult_t rfAllReduceRmsNorm(const void* sendbuff, const void* residual, const void* weight,
                              void* normOut, void* residualOut, size_t rows, size_t hidden,
                              rfDataType_t datatype, const rfRmsNormConfig_t* config, rfComm_t comm,
                              void* stream) {
  const CompositeOf call(
      NormCall{sendbuff, residual, weight, normOut, residualOut, rows, hidden, datatype, config});
  return submit(comm, {.collective = Collective::AllReduceRmsNorm,
                       .count = rows * hidden,
                       .type = datatype,
                       .stream = stream,
                       .composite = &call});
}

rfResult_t rfAllReduceQuantized(const void* sendbuff, void* recvbuff, size_t count,
                                rfDataType_t datatype, rfRedOp_t op, int bits, rfComm_t comm,
                                void* stream) {
  const CompositeOf call(QuantizedCall{sendbuff, recvbuff, count, datatype, op, bits});
  return submit(comm, {.collective = Collective::AllReduceQuantized,
                       .count = count,
                       .type = datatype,
                       .stream = stream,
                       .composite = &call});
}

rfResult_t rfBroadcast(const void* sendbuff, void* recvbuff, size_t count, rfDataType_t datatype,
                       int root, rfComm_t comm, void* stream) {
  return submit(comm,
                {Collective::Broadcast, sendbuff, recvbuff, count, datatype, rfSum, root, stream});
}

rfResult_t rfBcast(void* buff, size_t count, rfDataType_t datatype, int root, rfComm_t comm,
                   void* stream) {
  return rfBroadcast(buff, buff, count, datatype, root, comm, stream);
}

rfResult_t rfReduce(const void* sendbuff, void* recvbuff, size_t count, rfDataType_t datatype,
                    rfRedOp_t op, int root, rfComm_t comm, void* stream) {
  return submit(comm, {Collective::Reduce, sendbuff, recvbuff, count, datatype, op, root, stream});
}

rfResult_t rfAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                       rfDataType_t datatype, rfComm_t comm, void* stream) {
  return submit(comm,
                {Collective::AllGather, sendbuff, recvbuff, sendcount, datatype, rfSum, 0, stream});
}

rfResult_t rfReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                           rfDataType_t datatype, rfRedOp_t op, rfComm_t comm, void* stream) {
  return submit(
      comm, {Collective::ReduceScatter, sendbuff, recvbuff, recvcount, datatype, op, 0, stream});
}

rfResult_t rfAlltoAll(const void* sendbuff, void* recvbuff, size_t count, rfDataType_t datatype,
                      rfComm_t comm, void* stream) {
  return submit(comm,
                {Collective::AlltoAll, sendbuff, recvbuff, count, datatype, rfSum, 0, stream});
}

rfResult_t rfAlltoAllv(const void* sendbuff, const size_t* sendcounts, const size_t* sdispls,
                       void* recvbuff, const size_t* recvcounts, const size_t* rdispls,
                       rfDataType_t datatype, rfComm_t comm, void* stream) {
  return submit(comm, {Collective::AlltoAllv, sendbuff, recvbuff, 0, datatype, rfSum, 0, stream,
                       Parts{sendcounts, sdispls}, Parts{recvcounts, rdispls}});
}

rfResult_t rfGather(const void* sendbuff, void* recvbuff, size_t count, rfDataType_t datatype,
                    int root, rfComm_t comm, void* stream) {
  return submit(comm,
                {Collective::Gather, sendbuff, recvbuff, count, datatype, rfSum, root, stream});
}

rfResult_t rfScatter(const void* sendbuff, void* recvbuff, size_t count, rfDataType_t datatype,
                     int root, rfComm_t comm, void* stream) {
  return submit(comm,
                {Collective::Scatter, sendbuff, recvbuff, count, datatype, rfSum, root, stream});
}

rfResult_t rfBarrier(rfComm_t comm, void* stream) {
  return submit(comm, {Collective::Barrier, nullptr, nullptr, 0, rfUint8, rfSum, 0, stream});
}

rfResult_t rfSend(const void* sendbuff, size_t count, rfDataType_t datatype, int peer,
                  rfComm_t comm, void* stream) {
  return submit(comm, {Collective::Send, sendbuff, nullptr, count, datatype, rfSum, peer, stream});
}

rfResult_t rfRecv(void* recvbuff, size_t count, rfDataType_t datatype, int peer, rfComm_t comm,
                  void* stream) {
  return submit(comm, {Collective::Recv, nullptr, recvbuff, count, datatype, rfSum, peer, stream});
}

rfResult_t rfRedOpCreatePreMulSum(rfRedOp_t* op, const void* scalar, rfDataType_t datatype,
                                  rfScalarResidence_t residence, rfComm_t comm) {
  return with_communicator(comm, [&](const auto& found) {
    rfRedOp_t& result = required(op, "op");
    required(static_cast<const char*>(scalar), "scalar");
    check_type(datatype);
    PreMulSum made{datatype};
    if (residence == rfScalarHostImmediate) {
      std::memcpy(&made.value, scalar, size_of(datatype));
    } else if (residence == rfScalarDevice) {
      made.address = scalar;
    } else {
      fail(rfInvalidArgument, "residence is {}, which is no rfScalarResidence_t",
           static_cast<int>(residence));
    }
    result = found->add_operator(made);
  });
}

rfResult_t rfRedOpDestroy(rfRedOp_t op, rfComm_t comm) {
  return with_communicator(comm, [&](const auto& found) { found->remove_operator(op); });
}
