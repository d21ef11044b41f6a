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

/// Past the piece's sources it reads other entries of its task.
template <uint32_t Count>
RF_DEVICE void read_sources(const Piece& piece, uint32_t first, Entry (&sources)[Count]) {
#pragma unroll
  for (uint32_t c = 0; c < Count; ++c) sources[c] = at_once(piece.sources[first + c]);
}

/// For whole, aligned Packs, at most `Count` for each lane. Loads from kDepth / Count sources at
/// once.
template <uint32_t Count>
RF_DEVICE void reduce_aligned(const Piece& piece, const Arithmetic& arithmetic, bool finish,
                              bool premultiplies = false) {
  constexpr uint32_t kColumns = kDepth / Count;
  const uint32_t stride = device::wave_size() * kPack;
  const uint32_t first = device::lane() * kPack;
  const uint64_t offset = piece.offset + first;
  Accumulators totals[Count] = {};
#pragma unroll 1
  for (uint32_t s = 0; s < piece.source_count; s += kColumns) {
    Pack packs[kColumns][Count];
    Entry sources[kColumns];
    read_sources(piece, s, sources);
#pragma unroll
    for (uint32_t c = 0; c < kColumns; ++c) {
      const device::Hint from = device::hint(sources[c].keep);
#pragma unroll
      for (uint32_t r = 0; r < Count; ++r) {
        packs[c][r] =
            device::load_if(s + c < piece.source_count && first + r * stride < piece.bytes,
                            sources[c].at + offset + r * stride, from);
      }
    }
#pragma unroll
    for (uint32_t c = 0; c < kColumns; ++c) {
      if (s + c >= piece.source_count) break;
      if (premultiplies && sources[c].place == Place::Input) {
#pragma unroll
        for (uint32_t r = 0; r < Count; ++r) packs[c][r] = arithmetic.premultiply(packs[c][r]);
      }
#pragma unroll
      for (uint32_t r = 0; r < Count; ++r) {
        arithmetic.add(totals[r], arithmetic.widen(packs[c][r], sources[c].form), s + c == 0);
      }
    }
  }
  Pack results[Count];
#pragma unroll
  for (uint32_t r = 0; r < Count; ++r) results[r] = arithmetic.narrow(totals[r], finish);
#pragma unroll 1
  for (uint32_t t = 0; t < piece.target_count; ++t) {
    const Entry target = at_once(piece.targets[t]);
    const device::Hint to = device::hint(target.keep);
#pragma unroll
    for (uint32_t r = 0; r < Count; ++r) {
      if (first + r * stride < piece.bytes) {
        device::store(target.at + offset + r * stride, results[r], to);
      }
    }
  }
}

/// For any alignment, length, type and operator, up to kRows rows. Only the arithmetic is compiled
/// for each type and operator.
template <Types Among>
class Reducer {
 public:
  /// As many as there are registers for: one spill slows every loop in the kernel.
  static constexpr uint32_t kRows = Among == Types::Bytes ? 1 : 2;

  RF_DEVICE Reducer(const Piece& piece, const Arithmetic& arithmetic, bool premultiplies)
      : piece_(piece),
        arithmetic_(arithmetic),
        premultiplies_(premultiplies),
        offset_(piece.offset + device::lane() * kPack),
        left_(static_cast<int32_t>(piece.bytes - device::lane() * kPack)) {
#pragma unroll
    for (Accumulators& total : totals_) total = arithmetic.identity();
  }

  RF_DEVICE void run(bool finish) {
    Columns columns;
    uint32_t first = 0;
#pragma unroll 1
    do {
      const uint32_t raw = fetch(first, columns);
      arithmetic_.with_type<Among>([&](const Arithmetic& typed) RF_INLINE {
        typed.with_operator([&](const Arithmetic& known)
                                RF_INLINE { add(known, first, raw, columns); });
        if (first + kColumns >= piece_.source_count) narrow(typed, finish, columns[0]);
      });
    } while ((first += kColumns) < piece_.source_count);
#pragma unroll 1
    for (uint32_t t = 0; t < piece_.target_count; ++t)
      deliver(at_once(piece_.targets[t]), columns[0]);
  }

 private:
  static constexpr uint32_t kColumns = 4;
  using Columns = Rows<kRows>[kColumns];

  RF_DEVICE static int32_t start_of(uint32_t row) {
    return static_cast<int32_t>(row * device::wave_size() * kPack);
  }
  [[nodiscard]] RF_DEVICE bool is_regular(const Entry& entry) const {
    return (low_bits(entry.at) | piece_.bytes) % kPack == 0;
  }
  [[nodiscard]] RF_DEVICE bool premultiplies(const Entry& source) const {
    return premultiplies_ && source.place == Place::Input;
  }

  /// Slots are aligned, so mostly only one source needs more than a load. It follows the others.
  /// Returns a bit for each that is Raw.
  RF_DEVICE uint32_t fetch(uint32_t first, Columns& columns) const {
    Entry sources[kColumns];
    read_sources(piece_, first, sources);
    uint32_t raw = 0;
    uint32_t odd = 0;
#pragma unroll
    for (uint32_t c = 0; c < kColumns; ++c) {
      const Entry& source = sources[c];
      const bool exists = first + c < piece_.source_count;
      const bool plain = is_regular(source) && !premultiplies(source);
      raw |= source.form == Form::Raw ? 1U << c : 0;
      odd |= exists && !plain ? 1U << c : 0;
      const device::Hint hint = device::hint(source.keep);
#pragma unroll
      for (uint32_t r = 0; r < kRows; ++r) {
        columns[c].row[r] = device::load_if(exists && plain && start_of(r) < left_,
                                            source.at + offset_ + start_of(r), hint);
      }
    }
#pragma unroll 1
    for (; odd != 0; odd &= odd - 1) {
      const uint32_t which = device::first_lane(odd);
      const Rows<kRows> rows = fetch_odd(at_once(piece_.sources[first + which]));
#pragma unroll
      for (uint32_t c = 0; c < kColumns; ++c) {
#pragma unroll
        for (uint32_t r = 0; r < kRows; ++r) {
          columns[c].row[r] = either(c == which, rows.row[r], columns[c].row[r]);
        }
      }
    }
    return raw;
  }

  [[nodiscard]] RF_DEVICE Rows<kRows> fetch_odd(const Entry source) const {
    Rows<kRows> rows{};
    // A lane past the end reads the piece's start, so that no branch parts the rows' loads.
    const auto whole = [&](uint32_t r) RF_INLINE {
      return source.at + (start_of(r) < left_ ? offset_ + start_of(r) : piece_.offset);
    };
    if (piece_.bytes % kPack != 0) {
#pragma unroll 1
      for (uint32_t r = 0; r < kRows; ++r) {
        const int32_t bytes = lesser<int32_t>(kPack, left_ - start_of(r));
        rotate(rows.row, bytes > 0 ? load_bytes(whole(r), bytes) : Pack{});
      }
    } else if (low_bits(source.at) % 4 == 0) {
#pragma unroll
      for (uint32_t r = 0; r < kRows; ++r) rows.row[r] = load_words(whole(r));
    } else {
#pragma unroll
      for (uint32_t r = 0; r < kRows; ++r) rows.row[r] = load_skewed(whole(r));
    }
    if (premultiplies(source)) premultiply<Among>(arithmetic_, rows);
    return rows;
  }

  /// Two columns in each turn: more would be faster alone, but the waves share the instruction
  /// cache.
  RF_DEVICE void add(const Arithmetic& known, uint32_t first, uint32_t raw, Columns& columns) {
#pragma unroll 1
    for (uint32_t s = first;;) {
#pragma unroll
      for (uint32_t c = 0; c < 2; ++c) {
        const Form form = (raw >> (s - first) & 1) != 0 ? Form::Raw : Form::Partial;
#pragma unroll
        for (uint32_t r = 0; r < kRows; ++r) known.add(totals_[r], columns[c].row[r], form);
        if (++s == piece_.source_count) return;
      }
      if (s == first + kColumns) return;
      columns[0] = columns[2];
      columns[1] = columns[3];
    }
  }

  RF_DEVICE void narrow(const Arithmetic& known, bool finish, Rows<kRows>& results) {
#pragma unroll 1
    for (uint32_t r = 0; r < kRows; ++r) {
      rotate(results.row, known.narrow(totals_[0], finish));
      known.add(totals_[0], totals_[kRows - 1], true);
    }
  }

  RF_DEVICE void deliver(const Entry target, Rows<kRows> results) const {
    std::byte* const at = target.at + offset_;
    if (is_regular(target)) {
      const device::Hint hint = device::hint(target.keep);
#pragma unroll
      for (uint32_t r = 0; r < kRows; ++r) {
        if (start_of(r) < left_) device::store(at + start_of(r), results.row[r], hint);
      }
      return;
    }
#pragma unroll 1
    for (int32_t done = 0; done < lesser(left_, start_of(kRows)); done += start_of(1)) {
      store_bytes(at + done, results.row[0], lesser<int32_t>(kPack, left_ - done));
      results.row[0] = results.row[kRows - 1];
    }
  }

  const Piece& piece_;
  const Arithmetic& arithmetic_;
  bool premultiplies_;
  uint64_t offset_;  ///< of this lane's first Pack
  int32_t left_;     ///< bytes from there on
  Accumulators totals_[kRows];
};

/// For a step with Wide operands, which the network's speed limits. Those are slots, which have
/// room for whole Packs.
RF_DEVICE void reduce_wide(const Piece& piece, const Arithmetic& arithmetic, bool finish) {
  const auto quads = static_cast<uint32_t>(arithmetic.wide_packs());
#pragma unroll 1
  for (uint32_t done = device::lane() * kPack; done < piece.bytes;
       done += device::wave_size() * kPack) {
    const uint64_t at = piece.offset + done;
    const uint32_t bytes = lesser(kPack, piece.bytes - done);
    Accumulators total{};
#pragma unroll 1
    for (uint32_t s = 0; s < piece.source_count; ++s) {
      const Entry source = piece.sources[s];
      Accumulators addend{};
      if (source.form == Form::Wide) {
#pragma unroll
        for (uint32_t q = 0; q < 4; ++q) {
          if (q < quads) addend.quad[q] = device::load(source.at + at * quads + q * kPack);
        }
      } else {
        Pack pack = load_bytes(source.at + at, bytes);
        if (arithmetic.premultiplies() && source.place == Place::Input) {
          pack = arithmetic.premultiply(pack);
        }
        addend = arithmetic.widen(pack, source.form);
      }
      arithmetic.add(total, addend, s == 0);
    }
    const Pack result = arithmetic.narrow(total, finish);
#pragma unroll 1
    for (uint32_t t = 0; t < piece.target_count; ++t) {
      const Entry target = piece.targets[t];
      if (target.form != Form::Wide) store_bytes(target.at + at, result, bytes);
#pragma unroll
      for (uint32_t q = 0; q < 4; ++q) {
        if (target.form == Form::Wide && q < quads) {
          device::store(target.at + at * quads + q * kPack, total.quad[q]);
        }
      }
    }
  }
}

/// How many bytes a wave moves at once.
template <Serves Calls>
RF_DEVICE uint32_t turn_bytes(Action action, uint32_t sources, bool plain) {
  const bool copies = action == Action::Copy || action == Action::Spread;
  const bool deep = Calls == Serves::Common && plain && sources <= 2;
  return device::wave_size() * kPack * (copies ? (plain ? kDepth : kSkewedDepth) : deep ? 4 : 2);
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

template <Types Among>
RF_DEVICE void reduce_any(Piece& piece, const Arithmetic& arithmetic, bool finish,
                          bool premultiplies) {
  in_turns(piece, Reducer<Among>::kRows,
           [&]() RF_INLINE { Reducer<Among>(piece, arithmetic, premultiplies).run(finish); });
}

/// `stored` is the same arithmetic in shared memory: the general loops need more of it than there
/// are registers to keep it in.
template <Serves Calls, bool Network>
RF_DEVICE void reduce_piece(Piece piece, bool finish, Fit fit, bool premultiplies,
                            const Arithmetic& arithmetic, const Arithmetic& stored) {
  const bool plain = fit == Fit::Aligned && piece.bytes % kPack == 0;
  if (Network && fit == Fit::Wide) {
    reduce_wide(piece, stored, finish);
  } else if (Calls == Serves::Common && plain) {
    arithmetic.as_common([&](const Arithmetic& known) RF_INLINE {
      if (piece.source_count <= 2) {
        in_turns(piece, 4, [&]() RF_INLINE { reduce_aligned<4>(piece, known, finish); });
      } else {
        in_turns(piece, 2, [&]() RF_INLINE { reduce_aligned<2>(piece, known, finish); });
      }
    });
  } else if (Calls == Serves::All && !Network && plain && stored.common()) {
    stored.as_common([&](const Arithmetic& known) RF_INLINE {
      in_turns(piece, 2, [&]() RF_INLINE { reduce_aligned<2>(piece, known, finish); });
    });
  } else if (Calls == Serves::Rare && plain && stored.sums() &&
             !(premultiplies && stored.size() == 1)) {
    stored.as_sum([&](const Arithmetic& known) RF_INLINE {
      in_turns(piece, 2, [&]() RF_INLINE {
        reduce_aligned<2>(piece, known, finish, premultiplies && known.size() > 1);
      });
    });
  } else if constexpr (Calls == Serves::Common) {
    reduce_any<Types::Common>(piece, stored, finish, premultiplies);
  } else if (stored.size() == 1) {
    reduce_any<Types::Bytes>(piece, stored, finish, premultiplies);
  } else {
    reduce_any<Types::Longer>(piece, stored, finish, premultiplies);
  }
}

}  // namespace rf::kernels
