// The inner loops that copy a piece.
#pragma once

#include "executor/gpu/piece.hpp"

namespace rf::kernels {

/// For whole, aligned Packs, at most kDepth for each lane.
RF_DEVICE void spread_aligned(const Piece& piece, const Entry& source) {
  const auto stride = static_cast<int32_t>(device::wave_size() * kPack);
  const uint32_t first = device::lane() * kPack;
  const auto left = static_cast<int32_t>(piece.bytes - first);
  const uint64_t offset = piece.offset + first;
  const device::Hint from = device::hint(source.keep);
  Pack packs[kDepth];
#pragma unroll
  for (int32_t i = 0; i < int32_t{kDepth}; ++i) {
    packs[i] = device::load_if(i * stride < left, source.at + offset + i * stride, from);
  }
#pragma unroll 1
  for (uint32_t t = 0; t < piece.target_count; ++t) {
    const Entry target = at_once(piece.targets[t]);
    if (target.at == source.at) continue;
    const device::Hint to = device::hint(target.keep);
#pragma unroll
    for (int32_t i = 0; i < int32_t{kDepth}; ++i) {
      if (i * stride < left) device::store(target.at + offset + i * stride, packs[i], to);
    }
  }
}

/// For any alignment and length, up to kSkewedDepth rows. `premultiplier` may be null.
RF_DEVICE void spread(const Piece& piece, const Entry& source, Entry target,
                      const Arithmetic* premultiplier) {
  Rows<kSkewedDepth> rows;
  load_rows(piece.in(source), source.keep, rows);
  if (premultiplier != nullptr) premultiply<Types::All>(*premultiplier, rows);
#pragma unroll 1
  for (uint32_t t = 1; t <= piece.target_count; ++t) {
    const Entry next = at_once(piece.targets[lesser(t, piece.target_count - 1)]);
    store_rows(piece.in(target), target.keep, rows);
    target = next;
  }
}

/// `source` and `target` are the piece's first. `premultiplier` may be null.
RF_DEVICE void copy_piece(Piece piece, const Entry& source, const Entry& target, Fit fit,
                          const Arithmetic* premultiplier) {
  if (source.place != Place::Input) premultiplier = nullptr;
  if (premultiplier == nullptr && piece.target_count == 1 && target.at == source.at) return;
  if (premultiplier == nullptr && fit == Fit::Aligned && piece.bytes % kPack == 0) {
    in_turns(piece, kDepth, [&]() RF_INLINE { spread_aligned(piece, source); });
  } else {
    in_turns(piece, kSkewedDepth,
             [&]() RF_INLINE { spread(piece, source, target, premultiplier); });
  }
}

}  // namespace rf::kernels
