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

/// For any alignment, length, type and operator. Wide operands are slots, which have room for whole
/// Packs.
RF_DEVICE void move_any(const Piece& piece, const Arithmetic& arithmetic, Action action) {
  const bool reduces = action == Action::Reduce || action == Action::Finish;
  const int wide_packs = arithmetic.wide_packs();
#pragma unroll 1
  for (uint32_t done = device::lane() * kPack; done < piece.bytes;
       done += device::wave_size() * kPack) {
    const uint64_t at = piece.offset + done;
    const uint32_t bytes = lesser(kPack, piece.bytes - done);
    const auto fetch = [&](const Entry& source) { return load_bytes(source.at + at, bytes); };
    Accumulators total{};
    Pack pack{};
    Pack ahead = fetch(piece.sources[0]);
#pragma unroll 1
    for (uint32_t s = 0; s < piece.source_count; ++s) {
      const Entry source = piece.sources[s];
      pack = ahead;
      if (s + 1 < piece.source_count) ahead = fetch(piece.sources[s + 1]);
      if (arithmetic.premultiplies() && source.place == Place::Input) {
        pack = arithmetic.premultiply(pack);
      }
      if (!reduces) break;
      Accumulators next = arithmetic.widen(pack, source.form);
      if (source.form == Form::Wide && wide_packs > 1) {
#pragma unroll
        for (int q = 0; q < 4; ++q) {
          if (q >= wide_packs) continue;
          next.quad[q] = device::load(source.at + at * wide_packs + q * kPack);
        }
      }
      arithmetic.add(total, next, s == 0);
    }
    if (reduces) pack = arithmetic.narrow(total, action == Action::Finish);
#pragma unroll 1
    for (uint32_t t = 0; t < piece.target_count; ++t) {
      const Entry target = piece.targets[t];
      if (reduces && target.form == Form::Wide && wide_packs > 1) {
#pragma unroll
        for (int q = 0; q < 4; ++q) {
          if (q >= wide_packs) continue;
          device::store(target.at + at * wide_packs + q * kPack, total.quad[q]);
        }
      } else {
        store_bytes(target.at + at, pack, bytes);
      }
    }
  }
}

/// How many bytes a piece of such a step may have.
RF_DEVICE uint32_t piece_bytes(Action action, uint32_t sources) {
  const bool copies = action == Action::Copy || action == Action::Spread;
  return device::wave_size() * kPack * (copies ? kDepth : sources <= 2 ? 4 : 2);
}

/// `aligned`: every entry is, and none is Wide.
RF_DEVICE void move_piece(const Piece& piece, Action action, bool aligned,
                          const Arithmetic& arithmetic) {
  const bool copies = action == Action::Copy || action == Action::Spread;
  const bool whole = aligned && piece.bytes % kPack == 0;
  if (whole && copies && !arithmetic.premultiplies()) {
    spread_aligned(piece);
  } else if (whole && !copies && arithmetic.common()) {
    arithmetic.with_type([&](const Arithmetic& known) RF_INLINE {
      if (piece.source_count <= 2) {
        reduce_aligned<4>(piece, known, action == Action::Finish);
      } else {
        reduce_aligned<2>(piece, known, action == Action::Finish);
      }
    });
  } else {
    move_any(piece, arithmetic, action);
  }
}

}  // namespace rf::kernels
