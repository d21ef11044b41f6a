// A library under test: Ringfence, one with NCCL's ABI, or MPI.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cases.hpp"
#include "options.hpp"
#include "ranks.hpp"

namespace rf::bench {

/// A send and a receive buffer for each local rank. In place, only the second is used.
struct Buffers {
  struct Pointers {
    std::byte* send;
    std::byte* recv;
  };

  /// For the `slot`th local rank, whose number is `rank`, `offset` bytes into the buffers.
  [[nodiscard]] Pointers pointers(size_t slot, int rank, const Shape& shape, size_t offset) const {
    offset += shape.offset;
    std::byte* target = recv[slot].get() + offset + shape.skew_of(rank, true);
    if (!shape.what.in_place)
      return {send[slot].get() + offset + shape.skew_of(rank, false), target};
    std::byte* own_part = target + rank * shape.part_bytes();
    return {shape.recv_parts() > 1 ? own_part : target, shape.send_parts() > 1 ? own_part : target};
  }

  size_t bytes = 0;
  std::vector<gpu::Memory> send;
  std::vector<gpu::Memory> recv;
};

struct Abi;

/// All the local ranks' ends of one communicator. Unless it was closed, its destructor aborts it.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// Collective. The buffers must outlive the communicator.
  virtual void register_buffers(const Buffers& /*buffers*/, Registration /*how*/) {}
  /// One call on each local rank, or one group.
  virtual void call(const Shape& shape, const Buffers& buffers, size_t offset) = 0;
  /// Throws if a call that was enqueued has failed.
  virtual void check() {}
  /// Only Ringfence has this.
  [[nodiscard]] virtual std::optional<rfCommInfo_t> info() const { return std::nullopt; }
  /// The first local rank's handle, and the calls that take it. Null for MPI.
  [[nodiscard]] virtual rfComm_t handle() const { return nullptr; }
  [[nodiscard]] virtual const Abi* abi() const { return nullptr; }
  /// Collective.
  virtual void close() {}
};

class Library {
 public:
  virtual ~Library() = default;

  /// With its version.
  [[nodiscard]] virtual std::string description() const = 0;
  /// From the library's own allocator.
  virtual gpu::Memory allocate(const LocalRank& rank, size_t bytes) = 0;
  /// Collective. Only Ringfence heeds the algorithm.
  virtual std::unique_ptr<Communicator> connect(const Ranks& ranks, rfAlgorithm_t algorithm) = 0;
};

std::unique_ptr<Library> open_ringfence();
std::unique_ptr<Library> open_nccl_abi(const std::string& path, Registration registration);
std::unique_ptr<Library> open_mpi(Mpi& mpi);

}  // namespace rf::bench
