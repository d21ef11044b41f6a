// What the benchmark can measure, and what a message size means for each collective.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/types.hpp"

namespace rf::bench {

enum class Operation : uint8_t {
  AllReduce,
  Broadcast,
  Reduce,
  AllGather,
  ReduceScatter,
  AlltoAll,
  AlltoAllv,
  Gather,
  Scatter,
  SendRecv,  ///< to the next rank and from the previous one, in a group
  Barrier,
};

inline constexpr std::array kOperationNames{
    "all_reduce", "broadcast", "reduce",  "all_gather", "reduce_scatter", "alltoall",
    "alltoallv",  "gather",    "scatter", "sendrecv",   "barrier"};

/// One series of rows: everything but the size and the algorithm.
struct Case {
  Operation operation = Operation::AllReduce;
  rfDataType_t type = rfFloat32;
  Op op = Op::Sum;
  int root = 0;
  bool in_place = false;
  bool as_sends = false;       ///< even where a library has the collective
  const char* kind = nullptr;  ///< in the suite

  [[nodiscard]] const char* name() const { return kOperationNames[static_cast<size_t>(operation)]; }
  [[nodiscard]] bool reduces() const;
  [[nodiscard]] bool has_root() const;
  [[nodiscard]] bool can_be_in_place() const;
};

/// Each buffer has this much more than the largest size, for the skew.
inline constexpr size_t kMostSkew = 16;

/// A case at one size, on some number of ranks.
struct Shape {
  Case what;
  int ranks = 1;
  size_t count = 0;  ///< as the call takes it
  /// Unless it is 0, each buffer of each rank starts at its own place within 16 bytes.
  uint64_t skew = 0;
  size_t offset = 0;             ///< of a member, in the buffers
  std::vector<Shape> members{};  ///< if there are any, the case is a group of these calls

  [[nodiscard]] std::span<const Shape> calls() const {
    return members.empty() ? std::span(this, 1) : std::span(members);
  }
  /// In bytes.
  [[nodiscard]] size_t skew_of(int rank, bool receives) const;
  /// From one call's place in the buffers to the next one's.
  [[nodiscard]] size_t stride() const;
  /// How many times `count` fits in the send buffer, and in the receive buffer.
  [[nodiscard]] int send_parts() const;
  [[nodiscard]] int recv_parts() const;
  [[nodiscard]] bool has_input(int rank) const;
  [[nodiscard]] bool has_output(int rank) const;
  [[nodiscard]] size_t part_bytes() const { return count * size_of(what.type); }
  /// The larger of the two buffers, which is what nccl-tests calls the size; in a group, their sum.
  [[nodiscard]] size_t bytes() const;
  /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
  [[nodiscard]] double bus_factor() const;
  /// What all ranks together cannot avoid reading and writing.
  [[nodiscard]] double floor_bytes() const;
};

/// Rounds each size down to what the case can split between the ranks. Sizes that leave a rank no
/// element, or that round to the one before, are left out.
std::vector<Shape> shapes_of(const Case& what, int ranks, std::span<const size_t> sizes);

}  // namespace rf::bench
