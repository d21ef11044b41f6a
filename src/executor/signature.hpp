// What must be the same in every rank's call. It travels as two words of 48 bits.
#pragma once

#include <cstdint>
#include <string>

#include "base/types.hpp"

namespace rf {

struct Signature {
  uint64_t count = 0;
  uint64_t kind = 0;

  /// `root` is 0 where there is none, and `op` is Sum. It also holds a peer, the bits of a
  /// quantized call, or the number of a dispatch's experts.
  RF_SHARED static constexpr Signature of(Collective collective, uint64_t count, rfDataType_t type,
                                          Op op, int root) {
    return {count, static_cast<uint64_t>(collective) | static_cast<uint64_t>(type) << 8 |
                       static_cast<uint64_t>(op) << 16 | static_cast<uint64_t>(root) << 24};
  }
  /// The count holds the rows and the hidden size. `config` takes the place of operator and root.
  RF_SHARED static constexpr Signature of_norm(uint64_t rows, uint64_t hidden, rfDataType_t type,
                                               uint32_t config) {
    return {rows << kHiddenBits | (hidden - 1),
            of(Collective::AllReduceRmsNorm, 0, type, Op::Sum, 0).kind | uint64_t{config} << 16};
  }
  static constexpr int kHiddenBits = 20;
  [[nodiscard]] uint64_t rows() const { return count >> kHiddenBits; }
  [[nodiscard]] uint64_t hidden() const { return count % (1 << kHiddenBits) + 1; }

  [[nodiscard]] RF_SHARED Collective collective() const { return Collective(kind & 0xff); }
  [[nodiscard]] RF_SHARED rfDataType_t type() const { return rfDataType_t(kind >> 8 & 0xff); }
  [[nodiscard]] RF_SHARED Op op() const { return Op(kind >> 16 & 0xff); }
  [[nodiscard]] RF_SHARED int root() const { return static_cast<int>(kind >> 24); }
  [[nodiscard]] RF_SHARED uint64_t bytes() const { return count * size_of(type()); }

  /// The lengths of the buffers, on a rank that has them.
  [[nodiscard]] RF_SHARED uint64_t input_bytes(uint32_t ranks) const {
    const Collective c = collective();
    const bool each =
        c == Collective::ReduceScatter || c == Collective::AlltoAll || c == Collective::Scatter;
    return bytes() * (each ? ranks : 1);
  }
  [[nodiscard]] RF_SHARED uint64_t output_bytes(uint32_t ranks) const {
    const Collective c = collective();
    const bool each =
        c == Collective::AllGather || c == Collective::AlltoAll || c == Collective::Gather;
    return bytes() * (each ? ranks : 1);
  }
  [[nodiscard]] RF_SHARED bool has_input(int rank) const {
    return rank == root() ||
           (collective() != Collective::Broadcast && collective() != Collective::Scatter);
  }
  [[nodiscard]] RF_SHARED bool has_output(int rank) const {
    return rank == root() ||
           (collective() != Collective::Reduce && collective() != Collective::Gather);
  }

  /// How much of its output a failed call fills with NaN. Other outputs may hold what recovery
  /// needs.
  [[nodiscard]] RF_SHARED uint64_t poisoned_bytes(int rank) const {
    return reduces(collective()) && is_float(type()) && has_output(rank) ? bytes() : 0;
  }

  /// What the other end of a send or a receive must have posted.
  [[nodiscard]] RF_SHARED Signature counterpart() const {
    const bool sends = collective() == Collective::Send;
    return of(sends ? Collective::Recv : Collective::Send, count, type(), Op::Sum, 0);
  }
  RF_SHARED bool operator==(const Signature& other) const {
    return count == other.count && kind == other.kind;
  }
};

/// "AllReduce #7 (1024 x float32, sum)", or "Send (8 x int32, to rank 2)", which has no number.
/// A `number` of 0 is unknown, and left out.
std::string describe(const Signature& call, uint64_t number, int other_end);
std::string describe_mismatch(uint64_t number, int rank, const Signature& mine, int peer,
                              const Signature& theirs);

}  // namespace rf
