// A piece is what one wave moves of a step. This is what copying and reducing one have in common.
#pragma once

#include "executor/gpu/arithmetic.hpp"
#include "executor/gpu/rows.hpp"
#include "schedule/step.hpp"

namespace rf::kernels {

/// The same bytes of some sources and some targets.
struct Piece {
  const Entry* sources;
  const Entry* targets;
  uint32_t source_count;
  uint32_t target_count;
  uint64_t offset;
  uint32_t bytes;

  [[nodiscard]] RF_DEVICE Frame in(const Entry& entry) const { return {entry.at + offset, bytes}; }
};

/// The calls that a kernel takes: see Work::common. Every loop in a kernel competes with the others
/// for registers and for the instruction cache, so the common calls have one to themselves.
/// A batch takes All, and has fewer loops for the Rare ones than their own kernel.
enum class Serves : uint8_t { Common, Rare, All };

/// What a step's entries are like.
enum class Fit : uint8_t { Aligned, Skewed, Wide };

/// Packs that a lane has in flight.
inline constexpr uint32_t kDepth = 8;
/// In a copy that shifts them. A longer loop would push the other waves' code out of the cache.
inline constexpr uint32_t kSkewedDepth = 4;

/// Registers have no index, so a loop that isn't unrolled moves them past itself.
template <class T, uint32_t Count>
RF_DEVICE void rotate(T (&items)[Count], T last) {
#pragma unroll
  for (uint32_t i = 1; i < Count; ++i) items[i - 1] = items[i];
  items[Count - 1] = last;
}

template <Types Among, uint32_t Count>
RF_DEVICE void premultiply(const Arithmetic& arithmetic, Rows<Count>& rows) {
  constexpr uint32_t kAtOnce = Count > 1 ? 2 : 1;
  arithmetic.with_type<Among>([&](const Arithmetic& known) RF_INLINE {
#pragma unroll 1
    for (uint32_t r = 0; r < Count; r += kAtOnce) {
#pragma unroll
      for (uint32_t i = 0; i < kAtOnce; ++i) rotate(rows.row, known.premultiply(rows.row[0]));
    }
  });
}

/// How many bytes a wave moves at once.
RF_DEVICE uint32_t turn_bytes(Action action, uint32_t sources, bool plain) {
  const bool copies = action == Action::Copy || action == Action::Spread;
  return device::wave_size() * kPack *
         (copies         ? (plain ? kDepth : kSkewedDepth)
          : sources <= 2 ? 4
                         : 2);
}

template <class Move>
RF_DEVICE void in_turns(Piece& piece, uint32_t rows, Move move) {
  const uint32_t most = rows * device::wave_size() * kPack;
#pragma unroll 1
  for (uint32_t left = piece.bytes; left != 0; left -= piece.bytes, piece.offset += most) {
    piece.bytes = lesser(left, most);
    move();
  }
}

}  // namespace rf::kernels
