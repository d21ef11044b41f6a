// What ranks tell each other about a call, in the four words of a header: two of signature, which
// must match, then where the send and the receive buffer can be found zero-copy.
#pragma once

#include <cstdint>
#include <string>

#include "transport/inbox.hpp"

namespace rf {

inline constexpr uint64_t kHeaderContent = (uint64_t{1} << CallHeader::kTagShift) - 1;

RF_SHARED constexpr uint64_t tagged(uint64_t content, uint64_t number) {
  return content | number << CallHeader::kTagShift;
}

RF_SHARED constexpr bool has_tag(uint64_t word, uint64_t number) {
  return (word & ~kHeaderContent) == tagged(0, number);
}

struct Signature {
  uint64_t count = 0;
  uint64_t kind = 0;

  /// `root` is 0 where there is none, and `op` is Sum.
  RF_SHARED static constexpr Signature of(Collective collective, uint64_t count, rfDataType_t type,
                                          Op op, int root) {
    return {count, static_cast<uint64_t>(collective) | static_cast<uint64_t>(type) << 8 |
                       static_cast<uint64_t>(op) << 16 | static_cast<uint64_t>(root) << 24};
  }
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
std::string describe(const Signature& call, uint64_t number, int other_end);
std::string describe_mismatch(uint64_t number, int rank, const Signature& mine, int peer,
                              const Signature& theirs);

/// A peer's allocation as this rank has mapped it. An unused entry has no bytes.
struct Window {
  std::byte* base = nullptr;
  uint64_t bytes = 0;
};
inline constexpr uint32_t kMaxWindows = 1024;  ///< for each rank

/// Where peers find a buffer: a window and an offset or, among ranks of one process, an address.
namespace locator {

inline constexpr uint64_t kStaged = 0;  ///< nowhere: the call goes through slots on every rank
inline constexpr uint64_t kUnused = 1;  ///< the rank has no such buffer in this call
inline constexpr uint64_t kInWindow = uint64_t{1} << 47;
inline constexpr int kOffsetBits = 37;

RF_SHARED constexpr uint64_t in_window(uint64_t window, uint64_t offset) {
  return offset >> kOffsetBits != 0 ? kStaged : kInWindow | window << kOffsetBits | offset;
}

RF_SHARED constexpr uint64_t at_address(uint64_t address) {
  return address < kInWindow ? address : kStaged;
}

RF_SHARED constexpr uint32_t window_of(uint64_t where) {
  return static_cast<uint32_t>(where >> kOffsetBits) % kMaxWindows;
}

/// The buffer's address for this rank; null unless all `bytes` lie inside the window.
RF_SHARED std::byte* inside(const Window& window, uint64_t where, uint64_t bytes) {
  const uint64_t offset = where & ((uint64_t{1} << kOffsetBits) - 1);
  const bool fits = (where & kInWindow) != 0 && offset + bytes <= window.bytes;
  return fits ? window.base + offset : nullptr;
}

}  // namespace locator

}  // namespace rf
