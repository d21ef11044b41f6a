// The inner loops that reduce a piece.
#pragma once

#include "executor/gpu/piece.hpp"

namespace rf::kernels {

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

/// For two sources of which one is a slot, as in rings and between two ranks: a Reducer would have
/// half as many loads in flight. Any alignment, length, type and operator, up to kSkewedDepth rows.
template <Types Among>
RF_DEVICE void reduce_pair(const Piece& piece, const Arithmetic& arithmetic, bool finish,
                           bool premultiplies) {
  const bool slot_first = piece.sources[0].place == Place::Link;
  const Entry slot = at_once(piece.sources[slot_first ? 0 : 1]);
  const Entry other = at_once(piece.sources[slot_first ? 1 : 0]);
  Rows<kSkewedDepth> slots;
  Rows<kSkewedDepth> rows;
  // A slot is aligned, and has room for whole Packs.
  const uint32_t first = device::lane() * kPack;
  const device::Hint hint = device::hint(slot.keep);
#pragma unroll
  for (uint32_t r = 0; r < kSkewedDepth; ++r) {
    const uint32_t at = first + r * device::wave_size() * kPack;
    slots.row[r] = device::load_if(at < piece.bytes, slot.at + piece.offset + at, hint);
  }
  load_rows(piece.in(other), other.keep, rows);
  arithmetic.with_type<Among>([&](const Arithmetic& typed) RF_INLINE {
#pragma unroll 1
    for (uint32_t r = 0; r < kSkewedDepth; ++r) {
      Pack own = rows.row[0];
      if (premultiplies && other.place == Place::Input) own = typed.premultiply(own);
      Accumulators total =
          typed.widen(either(slot_first, slots.row[0], own), slot_first ? slot.form : other.form);
      typed.with_operator([&](const Arithmetic& known) RF_INLINE {
        known.add(total, either(slot_first, own, slots.row[0]),
                  slot_first ? other.form : slot.form);
      });
      rotate(rows.row, typed.narrow(total, finish));
      rotate(slots.row, Pack{});
    }
  });
#pragma unroll 1
  for (uint32_t t = 0; t < piece.target_count; ++t) {
    const Entry target = at_once(piece.targets[t]);
    store_rows(piece.in(target), target.keep, rows);
  }
}

RF_DEVICE bool is_pair(const Piece& piece) {
  return piece.source_count == 2 &&
         (piece.sources[0].place == Place::Link || piece.sources[1].place == Place::Link);
}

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
  } else if (plain &&
             (Calls == Serves::Common || (Calls == Serves::All && !Network && stored.common()))) {
    (Calls == Serves::Common ? arithmetic : stored)
        .as_common([&](const Arithmetic& known) RF_INLINE {
          if (piece.source_count <= 2) {
            in_turns(piece, 4, [&]() RF_INLINE { reduce_aligned<4>(piece, known, finish); });
          } else {
            in_turns(piece, 2, [&]() RF_INLINE { reduce_aligned<2>(piece, known, finish); });
          }
        });
  } else if (Calls != Serves::All && is_pair(piece)) {
    constexpr Types kTypes = Calls == Serves::Common ? Types::Common : Types::All;
    in_turns(piece, kSkewedDepth,
             [&]() RF_INLINE { reduce_pair<kTypes>(piece, stored, finish, premultiplies); });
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
