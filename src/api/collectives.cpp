// The C API: collectives, sends and receives, and operators.
#include <cstring>
#include <numeric>
#include <optional>

#include "api/boundary.hpp"
#include "comm/engine.hpp"

using namespace rf;  // NOLINT(google-build-using-namespace): this file is the C API

namespace {

/// "AllReduce 4096 bytes, communicator 5f3a09c1d2e4b687 rank 1". The size is that of the count.
std::string profiler_label(const Communicator& comm, const Request& request) {
  const Mesh& mesh = comm.engine().mesh();
  uint64_t count = request.count;
  if (const size_t* counts = request.send_parts.counts) {
    count = std::reduce(counts, counts + mesh.ranks());
  }
  return text("{} {} bytes, communicator {:016x} rank {}", name(request.collective),
              count * size_of(request.type), mesh.id(), mesh.rank());
}

rfResult_t submit(rfComm_t handle, const Request& request) {
  Group* group = open_group();
  return guarded([&] {
    std::shared_ptr<Communicator> comm;
    try {
      comm = find_communicator(handle);
      std::optional<gpu::ProfilerRange> range;
      if (gpu::profiler_attached()) range.emplace(profiler_label(*comm, request));
      group != nullptr ? group->add(comm, request) : call_now(comm, request);
    } catch (...) {
      const RankError error = current_rank_error(comm ? comm->health().rank() : -1);
      if (group != nullptr) group->add_error(error);
      throw RankError(error);
    }
  });
}

}  // namespace

rfResult_t rfAllReduce(const void* sendbuff, void* recvbuff, size_t count, rfDataType_t datatype,
                       rfRedOp_t op, rfComm_t comm, void* stream) {
  return submit(comm, {Collective::AllReduce, sendbuff, recvbuff, count, datatype, op, 0, stream});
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
