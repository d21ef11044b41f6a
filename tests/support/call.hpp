// One call of a test, described alike on every rank, and what it should do with a rank's buffers.
#pragma once

#include <ringfence/ringfence.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "support/rank.hpp"
#include "support/reference.hpp"

namespace rf::test {

enum class Kind : uint8_t {
  AllReduce,
  Reduce,
  ReduceScatter,
  Broadcast,
  AllGather,
  AlltoAll,
  AlltoAllv,  ///< each pair has its own count, up to `count`
  Gather,
  Scatter,
  Barrier,
  Shift,     ///< in a group, every rank sends to the one `root` places on, and receives
  Transfer,  ///< `root` sends to `peer`
};
inline constexpr std::array kReductions{Kind::AllReduce, Kind::Reduce, Kind::ReduceScatter};
inline constexpr std::array kCopies{Kind::Broadcast, Kind::AllGather, Kind::AlltoAll,
                                    Kind::AlltoAllv, Kind::Gather,    Kind::Scatter};

enum class InPlace : uint8_t { No, Yes, ByRank };

enum class Data : uint8_t {
  Exact,   ///< floats whose result is the same in any order and with any rounding
  Rough,   ///< floats that round; where the order is promised, any bits at all
  Marker,  ///< the word by which the low-latency path knows that a packet hasn't arrived
};

struct Call {
  Kind kind = Kind::AllReduce;
  rfDataType_t type = rfFloat32;
  Operator op = Operator::Sum;
  size_t count = 0;
  int root = 0;
  int peer = 0;
  InPlace in_place = InPlace::No;
  Memory memory = Memory::Plain;
  bool offsets = false;  ///< each buffer of each rank starts at its own odd place
  Data data = Data::Exact;
  int stream = 0;
  uint64_t seed = 0;

  [[nodiscard]] bool reduces() const { return kind <= Kind::ReduceScatter; }
  [[nodiscard]] std::string describe() const;
};

const char* name(Memory memory);

/// Elements [at, at + count) of a buffer hold those of rank `source` from `first` on.
struct Segment {
  static constexpr int kReduced = -1;
  size_t at = 0;
  size_t count = 0;
  int source = kReduced;
  size_t first = 0;
};

/// A rank's part in a call, in elements.
struct Role {
  size_t send_count = 0;  ///< 0 for a buffer that this rank doesn't use
  size_t recv_count = 0;
  std::vector<Segment> results;
  bool can_be_in_place = false;
  size_t send_at = 0;  ///< in place: where each buffer lies in the one that holds both
  size_t recv_at = 0;
  std::vector<size_t> send_counts, send_starts, recv_counts, recv_starts;  ///< AlltoAllv
};

Role role_of(const Call& call, int rank, int ranks);

/// The most elements that any rank's two buffers hold together.
size_t most_elements(const Call& call, int ranks);

}  // namespace rf::test
