#include "mpi_module.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <vector>

namespace rf::bench {
namespace {

/// A float that MPI lacks is only ever moved, so an integer of its size serves.
MPI_Datatype mpi_type(rfDataType_t type) {
  switch (type) {
    case rfInt8:
      return MPI_INT8_T;
    case rfInt32:
      return MPI_INT32_T;
    case rfUint32:
      return MPI_UINT32_T;
    case rfInt64:
      return MPI_INT64_T;
    case rfUint64:
      return MPI_UINT64_T;
    case rfFloat32:
      return MPI_FLOAT;
    case rfFloat64:
      return MPI_DOUBLE;
    default:
      return size_of(type) == 2 ? MPI_UINT16_T : MPI_UINT8_T;
  }
}

MPI_Op mpi_op(Op op) {
  if (op == Op::Prod) return MPI_PROD;
  if (op == Op::Max) return MPI_MAX;
  return op == Op::Min ? MPI_MIN : MPI_SUM;
}

class World final : public Mpi {
 public:
  World() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  [[nodiscard]] std::string version() const override {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> buffer{};
    int length = 0;
    MPI_Get_library_version(buffer.data(), &length);
    const std::string whole = buffer.data();
    return whole.substr(0, whole.find_first_of(",\n"));
  }

  void gather(const void* send, void* recv, size_t bytes) override {
    const auto count = static_cast<int>(bytes);
    MPI_Allgather(send, count, MPI_BYTE, recv, count, MPI_BYTE, MPI_COMM_WORLD);
  }

  void barrier() override { MPI_Barrier(MPI_COMM_WORLD); }

  void call(const Shape& shape, const std::byte* send, std::byte* recv) override {
    const Case& what = shape.what;
    const auto count = static_cast<int>(shape.count);
    MPI_Datatype type = mpi_type(what.type);
    MPI_Comm comm = MPI_COMM_WORLD;
    const bool is_root = rank_ == what.root;
    const void* source = what.in_place ? MPI_IN_PLACE : send;
    switch (what.operation) {
      case Operation::AllReduce:
        MPI_Allreduce(source, recv, count, type, mpi_op(what.op), comm);
        break;
      case Operation::Broadcast:
        // MPI broadcasts only in place; out of place, the root still owes itself a copy.
        MPI_Bcast(is_root ? const_cast<std::byte*>(send) : recv, count, type, what.root, comm);
        if (is_root && !what.in_place) std::copy_n(send, shape.part_bytes(), recv);
        break;
      case Operation::Reduce:
        MPI_Reduce(is_root ? source : send, is_root ? recv : nullptr, count, type, mpi_op(what.op),
                   what.root, comm);
        break;
      case Operation::AllGather:
        MPI_Allgather(source, count, type, recv, count, type, comm);
        break;
      case Operation::ReduceScatter: {
        // In place, MPI leaves the result at the start of the buffer, not in this rank's part.
        std::byte* result = what.in_place ? const_cast<std::byte*>(send) : recv;
        MPI_Reduce_scatter_block(source, result, count, type, mpi_op(what.op), comm);
        if (result != recv) std::copy_n(result, shape.part_bytes(), recv);
        break;
      }
      case Operation::AlltoAll:
        MPI_Alltoall(send, count, type, recv, count, type, comm);
        break;
      case Operation::AlltoAllv:
        counts_.assign(size_, count);
        starts_.resize(size_);
        for (int peer = 0; peer < size_; ++peer) starts_[peer] = peer * count;
        MPI_Alltoallv(send, counts_.data(), starts_.data(), type, recv, counts_.data(),
                      starts_.data(), type, comm);
        break;
      case Operation::Gather:
        MPI_Gather(is_root ? source : send, count, type, recv, count, type, what.root, comm);
        break;
      case Operation::Scatter:
        MPI_Scatter(send, count, type, is_root && what.in_place ? MPI_IN_PLACE : recv, count, type,
                    what.root, comm);
        break;
      case Operation::SendRecv:
        MPI_Sendrecv(send, count, type, (rank_ + 1) % size_, 0, recv, count, type,
                     (rank_ + size_ - 1) % size_, 0, comm, MPI_STATUS_IGNORE);
        break;
      case Operation::Barrier:
        MPI_Barrier(comm);
        break;
    }
  }

  void finalize() override { MPI_Finalize(); }
  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

 private:
  int rank_ = 0;
  int size_ = 0;
  std::vector<int> counts_;
  std::vector<int> starts_;
};

}  // namespace
}  // namespace rf::bench

rf::bench::Mpi* rfBenchStartMpi() {
  static rf::bench::World world;
  return &world;
}
