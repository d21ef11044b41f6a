// The inner loops of the slot path: one wave copies or reduces one piece of a step.
#pragma once

#include "executor/gpu/access.hpp"
#include "executor/gpu/arithmetic.hpp"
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
};

/// The calls that a kernel takes: see Work::common. Every loop in a kernel competes with the others
/// for registers and for the instruction cache, so the common calls have one to themselves.
enum class Serves : uint8_t { Common, Rare, All };

/// Packs that a lane has in flight.
inline constexpr uint32_t kDepth = 8;

/// For whole, aligned Packs, at most kDepth for each lane.
RF_DEVICE void spread_aligned(const Piece& piece) {
  const uint32_t stride = device::wave_size() * kPack;
  const uint32_t first = device::lane() * kPack;
  const uint64_t offset = piece.offset + first;
  const Entry source = piece.sources[0];
  const device::Hint from = device::hint(source.keep);
  Pack packs[kDepth];
#pragma unroll
  for (uint32_t i = 0; i < kDepth; ++i) {
    packs[i] = first + i * stride < piece.bytes
                   ? device::load(source.at + offset + i * stride, from)
                   : Pack{};
  }
#pragma unroll 1
  for (uint32_t t = 0; t < piece.target_count; ++t) {
    const Entry target = piece.targets[t];
    if (target.at == source.at) continue;
    const device::Hint to = device::hint(target.keep);
#pragma unroll
    for (uint32_t i = 0; i < kDepth; ++i) {
      if (first + i * stride < piece.bytes) {
        device::store(target.at + offset + i * stride, packs[i], to);
      }
    }
  }
}

/// For whole, aligned Packs, at most `Rows` for each lane. Loads from kDepth / Rows sources at
/// once.
template <uint32_t Rows>
RF_DEVICE void reduce_aligned(const Piece& piece, const Arithmetic& arithmetic, bool finish) {
  constexpr uint32_t kColumns = kDepth / Rows;
  const uint32_t stride = device::wave_size() * kPack;
  const uint32_t first = device::lane() * kPack;
  const uint64_t offset = piece.offset + first;
  Accumulators totals[Rows] = {};
#pragma unroll 1
  for (uint32_t s = 0; s < piece.source_count; s += kColumns) {
    Pack packs[kColumns][Rows] = {};
#pragma unroll
    for (uint32_t c = 0; c < kColumns; ++c) {
      if (s + c >= piece.source_count) break;
      const Entry source = piece.sources[s + c];
      const device::Hint from = device::hint(source.keep);
#pragma unroll
      for (uint32_t r = 0; r < Rows; ++r) {
        if (first + r * stride < piece.bytes) {
          packs[c][r] = device::load(source.at + offset + r * stride, from);
        }
      }
    }
#pragma unroll
    for (uint32_t c = 0; c < kColumns; ++c) {
      if (s + c >= piece.source_count) break;
#pragma unroll
      for (uint32_t r = 0; r < Rows; ++r) {
        arithmetic.add(totals[r], arithmetic.widen(packs[c][r], piece.sources[s + c].form),
                       s + c == 0);
      }
    }
  }
  Pack results[Rows];
#pragma unroll
  for (uint32_t r = 0; r < Rows; ++r) results[r] = arithmetic.narrow(totals[r], finish);
#pragma unroll 1
  for (uint32_t t = 0; t < piece.target_count; ++t) {
    const Entry target = piece.targets[t];
    const device::Hint to = device::hint(target.keep);
#pragma unroll
    for (uint32_t r = 0; r < Rows; ++r) {
      if (first + r * stride < piece.bytes) {
        device::store(target.at + offset + r * stride, results[r], to);
      }
    }
  }
}

/// For any alignment, length, type and operator. A lane goes through its Packs source by source,
/// and where they are whole it loads kAhead of them ahead. Wide operands are slots, which have room
/// for whole Packs.
class GeneralMover {
 public:
  RF_DEVICE GeneralMover(const Piece& piece, Action action, bool whole)
      : piece_(piece), action_(action), whole_(whole) {}

  template <Serves Calls>
  RF_DEVICE void run(const Arithmetic& arithmetic) {
    const auto take_some = [&](const Arithmetic& known) RF_INLINE {
#pragma unroll 1
      for (uint32_t i = 0; i < kAhead && next_.done < piece_.bytes; ++i, advance(next_))
        take(known);
    };
    while (next_.done < piece_.bytes) {
      if (whole_) load_ahead();
      if constexpr (Calls == Serves::Common) {
        arithmetic.with_type(take_some);  // a copy of another type takes any of the three
      } else {
        arithmetic.with_size(take_some);
      }
    }
  }

 private:
  static constexpr uint32_t kAhead = 4;  ///< more would not fit in the registers

  struct Position {
    uint32_t done = device::lane() * kPack;
    uint32_t source = 0;
  };

  RF_DEVICE void advance(Position& position) const {
    const bool last = ++position.source == piece_.source_count;
    position.source = last ? 0 : position.source;
    position.done += last ? device::wave_size() * kPack : 0;
  }

  RF_DEVICE void load_ahead() {
    Position position = next_;
#pragma unroll
    for (uint32_t i = 0; i < kAhead; ++i, advance(position)) {
      const std::byte* at = piece_.sources[position.source].at + piece_.offset + position.done;
      if (position.done < piece_.bytes) ahead_[i] = device::load(at);
    }
  }

  RF_DEVICE void take(const Arithmetic& arithmetic) {
    const Entry source = piece_.sources[next_.source];
    const uint64_t at = piece_.offset + next_.done;
    const uint32_t bytes = lesser(kPack, piece_.bytes - next_.done);
    Pack pack = whole_ ? ahead_[0] : load_bytes(source.at + at, bytes);
#pragma unroll
    for (uint32_t i = 1; i < kAhead; ++i) ahead_[i - 1] = ahead_[i];
    if (arithmetic.premultiplies() && source.place == Place::Input) {
      pack = arithmetic.premultiply(pack);
    }
    const bool reduces = action_ == Action::Reduce || action_ == Action::Finish;
    const int wide_packs = arithmetic.wide_packs();
    if (reduces) {
      Accumulators addend = arithmetic.widen(pack, source.form);
      if (source.form == Form::Wide && wide_packs > 1) {
#pragma unroll
        for (int q = 0; q < 4; ++q) {
          if (q < wide_packs)
            addend.quad[q] = device::load(source.at + at * wide_packs + q * kPack);
        }
      }
      arithmetic.add(total_, addend, next_.source == 0);
      if (next_.source + 1 != piece_.source_count) return;
      pack = arithmetic.narrow(total_, action_ == Action::Finish);
    }
#pragma unroll 1
    for (uint32_t t = 0; t < piece_.target_count; ++t) {
      const Entry target = piece_.targets[t];
      if (reduces && target.form == Form::Wide && wide_packs > 1) {
#pragma unroll
        for (int q = 0; q < 4; ++q) {
          if (q < wide_packs)
            device::store(target.at + at * wide_packs + q * kPack, total_.quad[q]);
        }
      } else {
        store_bytes(target.at + at, pack, bytes);
      }
    }
  }

  Piece piece_;
  Action action_;
  bool whole_;
  Position next_;
  Pack ahead_[kAhead] = {};
  Accumulators total_{};
};

/// How many bytes a piece of such a step may have.
RF_DEVICE uint32_t piece_bytes(Action action, uint32_t sources) {
  const bool copies = action == Action::Copy || action == Action::Spread;
  return device::wave_size() * kPack * (copies ? kDepth : sources <= 2 ? 4 : 2);
}

/// `aligned`: every entry is, and none is Wide. `stored` is the same arithmetic in shared memory:
/// the general loop needs more of it than there are registers to keep it in.
template <Serves Calls>
RF_DEVICE void move_piece(const Piece& piece, Action action, bool aligned,
                          const Arithmetic& arithmetic, const Arithmetic& stored) {
  const bool copies = action == Action::Copy || action == Action::Spread;
  const bool whole = aligned && piece.bytes % kPack == 0;
  const auto reduce = [&](const Arithmetic& known) RF_INLINE {
    if (piece.source_count <= 2) {
      reduce_aligned<4>(piece, known, action == Action::Finish);
    } else {
      reduce_aligned<2>(piece, known, action == Action::Finish);
    }
  };
  if (whole && copies && (Calls == Serves::Common || !arithmetic.premultiplies())) {
    spread_aligned(piece);
  } else if (whole && Calls == Serves::Common) {
    arithmetic.with_type_and_operator(reduce);
  } else if (whole && !copies && Calls == Serves::Rare && arithmetic.rarer_sum()) {
    arithmetic.with_rarer_type(reduce);
  } else if (whole && !copies && Calls == Serves::All && arithmetic.common()) {
    arithmetic.with_type(reduce);
  } else {
    GeneralMover(piece, action, whole).run<Calls>(stored);
  }
}

}  // namespace rf::kernels
