// Makes up calls. Ranks that ask for the same things in the same order get the same calls.
#pragma once

#include <vector>

#include "support/call.hpp"
#include "support/random.hpp"

namespace rf::test {

inline constexpr std::array kAlgorithms{rfAlgoRing, rfAlgoTree, rfAlgoDirect};

/// Slots so small, and no low-latency path, that a few KiB go many times round every pipeline.
inline constexpr const char* kTinySlots = "RINGFENCE_KNOBS=slot_bytes=256,packet_limit=0";
/// Messages of a few KiB fall on both sides of the low-latency path's limit.
inline constexpr const char* kSmallPaths = "RINGFENCE_KNOBS=slot_bytes=1024,packet_limit=1024";

class Cases {
 public:
  Cases(int ranks, uint64_t seed);

  /// With root, placement, memory, offsets and data chosen at random.
  Call make(Kind kind, rfDataType_t type, Operator op, size_t count);
  /// The same, with any type and operator, and about that many bytes in its largest buffer.
  Call sized(Kind kind, size_t bytes);
  /// Any collective, or Shift, with up to that many bytes in its largest buffer. Small is likelier.
  Call any(size_t most_bytes);
  std::vector<Call> many(size_t calls, size_t most_bytes);

  /// The count that gives that many bytes in the largest buffer, or else 1.
  [[nodiscard]] size_t count_for(Kind kind, rfDataType_t type, size_t bytes) const;

  Random random;

 private:
  int ranks_;
};

/// Every collective, on every kind of memory: it shows that a communicator works.
std::vector<Call> sampler(int ranks, size_t bytes = 3000);

}  // namespace rf::test
