// The inner loops of the slot path: one wave copies or reduces one piece of a step.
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
enum class Serves : uint8_t { Common, All };

/// Packs that a lane has in flight.
inline constexpr uint32_t kDepth = 8;

/// For at most kDepth rows.
RF_DEVICE void spread(const Piece& piece) {
  const Entry source = piece.sources[0];
  Rows<kDepth> rows;
  start_load(piece.in(source), source.keep, rows);
  finish_load(piece.in(source), rows);
#pragma unroll 1
  for (uint32_t t = 0; t < piece.target_count; ++t) {
    const Entry target = piece.targets[t];
    if (target.at != source.at) store_rows(piece.in(target), target.keep, rows);
  }
}

/// For whole, aligned Packs, at most `Count` for each lane. Loads from kDepth / Count sources at
/// once.
template <uint32_t Count>
RF_DEVICE void reduce_aligned(const Piece& piece, const Arithmetic& arithmetic, bool finish) {
  constexpr uint32_t kColumns = kDepth / Count;
  const uint32_t stride = device::wave_size() * kPack;
  const uint32_t first = device::lane() * kPack;
  const uint64_t offset = piece.offset + first;
  Accumulators totals[Count] = {};
#pragma unroll 1
  for (uint32_t s = 0; s < piece.source_count; s += kColumns) {
    Pack packs[kColumns][Count] = {};
#pragma unroll
    for (uint32_t c = 0; c < kColumns; ++c) {
      if (s + c >= piece.source_count) break;
      const Entry source = piece.sources[s + c];
      const device::Hint from = device::hint(source.keep);
#pragma unroll
      for (uint32_t r = 0; r < Count; ++r) {
        if (first + r * stride < piece.bytes) {
          packs[c][r] = device::load(source.at + offset + r * stride, from);
        }
      }
    }
#pragma unroll
    for (uint32_t c = 0; c < kColumns; ++c) {
      if (s + c >= piece.source_count) break;
#pragma unroll
      for (uint32_t r = 0; r < Count; ++r) {
        arithmetic.add(totals[r], arithmetic.widen(packs[c][r], piece.sources[s + c].form),
                       s + c == 0);
      }
    }
  }
  Pack results[Count];
#pragma unroll
  for (uint32_t r = 0; r < Count; ++r) results[r] = arithmetic.narrow(totals[r], finish);
#pragma unroll 1
  for (uint32_t t = 0; t < piece.target_count; ++t) {
    const Entry target = piece.targets[t];
    const device::Hint to = device::hint(target.keep);
#pragma unroll
    for (uint32_t r = 0; r < Count; ++r) {
      if (first + r * stride < piece.bytes) {
        device::store(target.at + offset + r * stride, results[r], to);
      }
    }
  }
}

/// For any alignment, length, type and operator. Only the arithmetic is compiled for each size of
/// element. Wide operands are slots, which have room for whole Packs.
template <Serves Calls>
class Reducer {
 public:
  static constexpr uint32_t kRows = 4;

  RF_DEVICE Reducer(const Arithmetic& arithmetic, Action action, bool may_be_wide)
      : arithmetic_(arithmetic), action_(action), may_be_wide_(may_be_wide) {}

  RF_DEVICE void run(Piece piece) {
    const uint32_t most = rows_for(arithmetic_.size()) * device::wave_size() * kPack;
    for (uint32_t left = piece.bytes; left != 0; left -= piece.bytes, piece.offset += most) {
      piece.bytes = lesser(left, most);
      add_sources(piece);
      Rows<kRows> results{};
      with_size([&](auto size) RF_INLINE { narrow<decltype(size)::kBytes>(piece, results); });
#pragma unroll 1
      for (uint32_t t = 0; t < piece.target_count; ++t) {
        const Entry target = piece.targets[t];
        if (!is_wide(target)) store_rows(piece.in(target), target.keep, results);
      }
    }
  }

 private:
  static constexpr uint32_t kQuads = 8;  ///< of accumulators

  template <uint32_t Bytes>
  struct Size {
    static constexpr uint32_t kBytes = Bytes;
  };
  RF_DEVICE static constexpr uint32_t quads_for(uint32_t size) { return size < 4 ? 4 / size : 1; }
  RF_DEVICE static constexpr uint32_t rows_for(uint32_t size) { return size == 1 ? 2 : kRows; }

  template <class Body>
  RF_DEVICE void with_size(Body body) const {
    const uint32_t size = arithmetic_.size();
    if (size == 4) {
      body(Size<4>());
    } else if (size == 2 || Calls == Serves::Common) {
      body(Size<2>());
    } else if (size == 8) {
      body(Size<8>());
    } else {
      body(Size<1>());
    }
  }

  [[nodiscard]] RF_DEVICE bool is_wide(const Entry& entry) const {
    return may_be_wide_ && entry.form == Form::Wide && arithmetic_.wide_packs() > 1;
  }

  /// This lane's accumulators of a row, in a Wide slot. Null past the end.
  template <uint32_t Bytes>
  RF_DEVICE static std::byte* in_wide(const Piece& piece, const Entry& entry, uint32_t row) {
    const uint32_t at = Frame::pack_of(row) * kPack;
    return at < piece.bytes ? entry.at + (piece.offset + at) * quads_for(Bytes) : nullptr;
  }

  /// Two are on their way at once.
  RF_DEVICE void add_sources(const Piece& piece) {
    Rows<kRows> now{};
    Rows<kRows> next{};
    const auto start = [&](uint32_t s, Rows<kRows>& rows) RF_INLINE {
      const Entry source = piece.sources[s];
      start_load(piece.in(source), source.keep, rows);
    };
#pragma unroll 1
    for (uint32_t s = 0; s < piece.source_count; ++s) {
      if (s % 2 == 0) {
        start(s, now);
        if (s + 1 < piece.source_count) start(s + 1, next);
      } else {
        now = next;
      }
      const Entry source = piece.sources[s];
      finish_load(piece.in(source), now);
      with_size(
          [&](auto size) RF_INLINE { add<decltype(size)::kBytes>(piece, source, s == 0, now); });
    }
  }

  template <uint32_t Bytes>
  RF_DEVICE void add(const Piece& piece, const Entry& source, bool first, Rows<kRows>& rows) {
    constexpr uint32_t kEach = quads_for(Bytes);
    constexpr uint32_t kUsed = rows_for(Bytes);
    const Arithmetic known = arithmetic_.sized(Bytes);
    if (Calls != Serves::Common && known.premultiplies() && source.place == Place::Input) {
#pragma unroll 1
      for (uint32_t r = 0; r < kUsed; ++r) push<kUsed>(rows, known.premultiply(rows.row[0]));
    }
    const bool wide = kEach > 1 && is_wide(source);
#pragma unroll
    for (uint32_t r = 0; r < kUsed; ++r) {
      Accumulators addend = known.widen(rows.row[r], source.form);
      if (const std::byte* at = wide ? in_wide<Bytes>(piece, source, r) : nullptr) {
#pragma unroll
        for (uint32_t q = 0; q < kEach; ++q) addend.quad[q] = device::load(at + q * kPack);
      }
      Accumulators total{};
#pragma unroll
      for (uint32_t q = 0; q < kEach; ++q) total.quad[q] = totals_[r * kEach + q];
      known.add(total, addend, first);
#pragma unroll
      for (uint32_t q = 0; q < kEach; ++q) totals_[r * kEach + q] = total.quad[q];
    }
  }

  /// Registers have no index, so a loop that isn't unrolled moves the rows past itself.
  template <uint32_t Used>
  RF_DEVICE static void push(Rows<kRows>& rows, Pack pack) {
#pragma unroll
    for (uint32_t r = 1; r < Used; ++r) rows.row[r - 1] = rows.row[r];
    rows.row[Used - 1] = pack;
  }

  /// It also writes the Wide targets.
  template <uint32_t Bytes>
  RF_DEVICE void narrow(const Piece& piece, Rows<kRows>& results) {
    constexpr uint32_t kEach = quads_for(Bytes);
    constexpr uint32_t kUsed = rows_for(Bytes);
    const Arithmetic known = arithmetic_.sized(Bytes);
#pragma unroll 1
    for (uint32_t r = 0; r < kUsed; ++r) {
      Accumulators total{};
#pragma unroll
      for (uint32_t q = 0; q < kEach; ++q) total.quad[q] = totals_[q];
#pragma unroll
      for (uint32_t q = kEach; q < kUsed * kEach; ++q) totals_[q - kEach] = totals_[q];
      push<kUsed>(results, known.narrow(total, action_ == Action::Finish));
#pragma unroll 1
      for (uint32_t t = 0; kEach > 1 && may_be_wide_ && t < piece.target_count; ++t) {
        const Entry target = piece.targets[t];
        std::byte* const at = is_wide(target) ? in_wide<Bytes>(piece, target, r) : nullptr;
        if (at == nullptr) continue;
#pragma unroll
        for (uint32_t q = 0; q < kEach; ++q) device::store(at + q * kPack, total.quad[q]);
      }
    }
  }

  const Arithmetic& arithmetic_;
  Action action_;
  bool may_be_wide_;
  Pack totals_[kQuads] = {};
};

/// How many bytes a piece of such a step may have. `unrolled`: it takes reduce_aligned.
RF_DEVICE uint32_t piece_bytes(Action action, uint32_t sources, bool unrolled) {
  const bool copies = action == Action::Copy || action == Action::Spread;
  return device::wave_size() * kPack * (copies ? kDepth : unrolled && sources > 2 ? 2 : 4);
}

/// `aligned`: every entry is, and none is Wide. `stored` is the same arithmetic in shared memory:
/// the general loop needs more of it than there are registers to keep it in.
template <Serves Calls, bool Network>
RF_DEVICE void move_piece(const Piece& piece, Action action, bool aligned,
                          const Arithmetic& arithmetic, const Arithmetic& stored) {
  const bool copies = action == Action::Copy || action == Action::Spread;
  if (copies && (Calls == Serves::Common || !stored.premultiplies() ||
                 piece.sources->place != Place::Input)) {
    spread(piece);
  } else if (Calls == Serves::Common && aligned && piece.bytes % kPack == 0) {
    arithmetic.with_type_and_operator([&](const Arithmetic& known) RF_INLINE {
      if (piece.source_count <= 2) {
        reduce_aligned<4>(piece, known, action == Action::Finish);
      } else {
        reduce_aligned<2>(piece, known, action == Action::Finish);
      }
    });
  } else {
    Reducer<Calls>(stored, action, Network && !copies && !aligned).run(piece);
  }
}

}  // namespace rf::kernels
