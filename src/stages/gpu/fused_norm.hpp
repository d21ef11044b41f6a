// The all-reduce, the residual and the norm as one kernel. The sum travels as packets (see
// executor/gpu/packets.hpp), and rows stay in registers from their first load to their last store.
// Its time is that of its instructions, so all that tiles share is worked out once.
//
// A thread talks only to the thread of its own number on each peer. In one hop it sends its Packs
// to them all. In two, it sends each to the rank that owns it, and gets residualOut back.
//
// A slot is written again only after packets of a later tile have come from its reader, who has
// emptied the slot and fenced in between.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays): they are registers
#include "executor/gpu/packet_mover.hpp"
#include "stages/gpu/norm.hpp"

namespace rf::kernels {

using stages::NormTiling;

/// One thread's part. It has up to kPacks of one row, a team's width apart.
template <rfDataType_t Type, bool Aligned>
class FusedNorm {
 public:
  RF_DEVICE FusedNorm(const Call& call, const stages::FusedNormArguments& arguments)
      : call_(call),
        norm_(arguments.norm),
        tiling_(arguments.tiling),
        row_(tiling_.width.into(threadIdx.x)),
        column_((threadIdx.x - row_ * tiling_.width.value) * kPack),
        hint_(hint(tiling_.streams ? Keep::Briefly : Keep::Normal)) {
    each<kPacks>([&](uint32_t k) RF_INLINE {
      in_row_ |= row_ < tiling_.rows && column_ + k * stride() < row_bytes() ? 1U << k : 0;
    });
  }

  /// Needs no Common, so its trip to memory overlaps that one's.
  RF_DEVICE void load_tile(uint32_t tile) {
    const uint32_t row = tile * tiling_.rows + row_;
    start_ = uint64_t{row} * row_bytes() + column_;
    live_ = row < norm_.rows ? in_row_ : 0;
    each_in_use([&](uint32_t k) RF_INLINE { packs_[k] = read(norm_.send + start_, k, live_); });
  }

  /// Starts to bring what this thread will read of a tile into the cache.
  RF_DEVICE void prefetch_tile(uint32_t tile, bool with_input) const {
    const uint32_t row = tile * tiling_.rows + row_;
    const uint64_t start = uint64_t{row} * row_bytes() + column_;
    const uint32_t live = row < norm_.rows ? in_row_ : 0;
    each_in_use([&](uint32_t k) RF_INLINE {
      if (with_input && has(live, k)) prefetch(norm_.send + start + k * stride());
      if (has(live & (is_pair() ? live : owned_), k))
        prefetch(norm_.residual + start + k * stride());
    });
  }

  /// Once the Common is there.
  RF_DEVICE void find_places() {
    const uint32_t first = call_.context().packets_at[call_.number & 1] +
                           blockIdx.x * tiling_.slots * tiling_.slot_bytes;
    each_in_use([&](uint32_t k) RF_INLINE {
      const uint32_t owner = owner_of(k);
      owned_ |= owner == tiling_.rank ? 1U << k : 0;
      links_ |= (has(in_row_ & ~owned_, k) ? link_number(owner) : 0) << 8 * k;
      places_[k] = first + index_of(k) * kPack;
    });
    first_slot_ = first;
  }

  RF_DEVICE void send(uint32_t slot) {
    slot_ = slot * tiling_.slot_bytes;
    each_in_use([&](uint32_t k) RF_INLINE {
      if (has(live_ & ~owned_, k))
        store_packet(link_of(k).out + (places_[k] + slot_), as_packet(packs_[k]));
    });
    if (tiling_.two_hops) return;
#pragma unroll 1
    for (uint32_t rest = live_ & owned_; rest != 0; rest &= rest - 1) {
      send_to_all(index_of(first_lane(rest)), as_packet(pick(first_lane(rest))));
    }
  }

  /// Leaves residualOut in the registers. False if a wait has failed.
  RF_DEVICE bool reduce() {
#pragma unroll 1
    for (uint32_t rest = live_ & owned_; rest != 0; rest &= rest - 1) {
      if (!reduce_own(first_lane(rest))) return false;
    }
    const uint32_t awaited = live_ & ~owned_;
    const uint32_t back = slot_ + (tiling_.two_hops ? tiling_.share.value * kPack : 0);
    Pack residuals[kPacks] = {};
    Pack theirs[kPacks] = {};
    if (is_pair())
      each_in_use([&](uint32_t k)
                      RF_INLINE { residuals[k] = read(norm_.residual + start_, k, live_); });
    if (!receive(
            awaited, theirs,
            [&](uint32_t k) RF_INLINE { return link_of(k).in + (places_[k] + back); },
            [&](uint32_t k) RF_INLINE { return owner_of(k); })) {
      return false;
    }
    each_in_use([&](uint32_t k) RF_INLINE {
      if (!is_pair()) return assign_if(has(awaited, k), packs_[k], theirs[k]);
      auto total = Floats<Type>::of(packs_[k]);
      total.add(Floats<Type>::of(theirs[k]));
      total.add(Floats<Type>::of(residuals[k]));
      packs_[k] = total.rounded();
    });
    return true;
  }

  /// Every thread of the block calls, since it is a barrier. `groups` has a float for each
  /// kNormLanes of them. All ranks run this code, so the order of the squares is its own.
  RF_DEVICE void normalize(float* groups) const {
    Pack weights[kPacks] = {};
    float squares = 0;
    each_in_use([&](uint32_t k) RF_INLINE {
      weights[k] = load_floats(norm_.weight + column_ + k * stride(), bytes_of(k, live_), Aligned);
      write(norm_.residual_out + start_, k, packs_[k]);
      const auto floats = Floats<Type>::of(packs_[k]);
#pragma unroll
      for (const float value : floats.value) squares = fmaf(value, value, squares);
    });
    squares = add_by_halves(squares);
    const uint32_t group = threadIdx.x % kNormLanes;
    if (group == 0) groups[threadIdx.x / kNormLanes] = squares;
    __syncthreads();
    const uint32_t team = tiling_.width.value / kNormLanes;
    const float scale = norm_.scale(
        add_by_halves(group < team && row_ < tiling_.rows ? groups[row_ * team + group] : 0));
    each_in_use([&](uint32_t k) RF_INLINE {
      write(norm_.norm_out + start_, k, normed<Type>(norm_, packs_[k], scale, weights[k]));
    });
  }

 private:
  static constexpr uint32_t kPacks = NormTiling::kMostPacks / stages::kFusedNormThreads;
  /// Ranks whose packets are awaited at once. Where device::kThreads is less, registers are short.
  static constexpr uint32_t kWidth = !Aligned                                       ? 1
                                     : device::kThreads < stages::kFusedNormThreads ? 2
                                                                                    : 8;

  template <uint32_t Count, class Body>
  RF_DEVICE static void each(Body body) {
#pragma unroll
    for (uint32_t k = 0; k < Count; ++k) body(k);
  }
  /// For each k that any thread has.
  template <class Body>
  RF_DEVICE void each_in_use(Body body) const {
    body(0);
    if (tiling_.packs == 1) return;
    body(1);
    if (tiling_.packs == 2) return;
    body(2);
    body(3);
  }
  RF_DEVICE static bool has(uint32_t mask, uint32_t k) { return (mask >> k & 1) != 0; }

  // These two choose among registers.
  RF_DEVICE static void assign_if(bool wanted, Pack& to, const Pack& from) {
    each<4>([&](uint32_t w) RF_INLINE { to.word[w] = chosen(wanted, from.word[w], to.word[w]); });
  }
  [[nodiscard]] RF_DEVICE Pack pick(uint32_t which) const {
    Pack pack = packs_[0];
    each<kPacks>([&](uint32_t k) RF_INLINE { assign_if(k == which, pack, packs_[k]); });
    return pack;
  }

  /// The word that marks an empty packet is, or ends with, a NaN. Another NaN goes in its place.
  RF_DEVICE static Pack as_packet(Pack pack) {
    constexpr auto kEmpty = static_cast<uint32_t>(InboxLayout::kNotArrived >> 32);
    constexpr uint32_t kOther = kEmpty | 0xffff0000;
    pack.word[1] = chosen(pack.word[1] == kEmpty, kOther, pack.word[1]);
    pack.word[3] = chosen(pack.word[3] == kEmpty, kOther, pack.word[3]);
    return pack;
  }

  [[nodiscard]] RF_DEVICE uint32_t row_bytes() const { return norm_.hidden * size_of(Type); }
  [[nodiscard]] RF_DEVICE uint32_t stride() const { return tiling_.width.value * kPack; }
  [[nodiscard]] RF_DEVICE uint32_t bytes_of(uint32_t k, uint32_t mask) const {
    return !has(mask, k) ? 0
           : Aligned     ? kPack
                         : lesser(kPack, row_bytes() - fresh(column_) - k * stride());
  }
  [[nodiscard]] RF_DEVICE Pack read(const std::byte* first, uint32_t k, uint32_t mask) const {
    if constexpr (Aligned) return load_if(has(mask, k), first + k * stride(), hint_);
    return load_floats(first + k * stride(), bytes_of(k, mask), false);
  }
  RF_DEVICE void write(std::byte* first, uint32_t k, const Pack& pack) const {
    if constexpr (Aligned) {
      if (has(live_, k)) store(first + k * stride(), pack, hint_);
    } else {
      store_floats(first + k * stride(), pack, bytes_of(k, live_), false);
    }
  }

  /// Two ranks make one hop, but each treats the other as the owner, and so awaits all its packets
  /// at once. The packets and the bits are the same either way.
  [[nodiscard]] RF_DEVICE bool is_pair() const { return Aligned && call_.work.links == 1; }
  [[nodiscard]] RF_DEVICE uint32_t place_in_tile(uint32_t k) const {
    return k * tiling_.rows * tiling_.width.value + fresh(threadIdx.x);
  }
  [[nodiscard]] RF_DEVICE uint32_t owner_of(uint32_t k) const {
    return tiling_.two_hops ? tiling_.share.into(place_in_tile(k))
                            : tiling_.rank ^ (is_pair() ? 1 : 0);
  }
  /// In its owner's share.
  [[nodiscard]] RF_DEVICE uint32_t index_of(uint32_t k) const {
    return place_in_tile(k) - (tiling_.two_hops ? owner_of(k) * tiling_.share.value : 0);
  }
  [[nodiscard]] RF_DEVICE uint32_t link_number(uint32_t rank) const {
    return rank > tiling_.rank ? rank - 1 : rank;
  }
  /// To its owner.
  [[nodiscard]] RF_DEVICE const Connection& link_of(uint32_t k) const {
    return call_.link(fresh(links_) >> 8 * k & 0xff);
  }

  RF_DEVICE void send_to_all(uint32_t index, const Pack& packet) const {
    const uint32_t at = first_slot_ + slot_ + index * kPack;
#pragma unroll 4
    for (uint32_t link = 0; link < call_.work.links; ++link)
      store_packet(call_.link(link).out + at, packet);
  }

  /// Waits for a packet for each bit of `awaited`, and empties its place.
  template <uint32_t Count, class PlaceOf, class SenderOf>
  RF_DEVICE bool receive(uint32_t awaited, Pack (&packs)[Count], PlaceOf place_of,
                         SenderOf sender_of) const {
    constexpr uint32_t kLooksPerCheck = 16;
    Wait wait;
#pragma unroll 1
    for (uint32_t missing = awaited, looks = 1;; ++looks) {
      each<Count>([&](uint32_t i) RF_INLINE {
        if (has(missing, i)) packs[i] = load_packet(place_of(i));
      });
      each<Count>([&](uint32_t i)
                      RF_INLINE { missing &= looks_empty(packs[i]) ? ~0U : ~(1U << i); });
      if (missing == 0) break;
      if (looks % kLooksPerCheck == 0 &&
          wait.gives_up(call_, static_cast<int>(sender_of(first_lane(missing))), Wait::For::Data)) {
        return false;
      }
    }
    const Pack nothing = Pack::of(InboxLayout::kNotArrived, InboxLayout::kNotArrived);
    each<Count>([&](uint32_t i) RF_INLINE {
      if (has(awaited, i)) store_packet(place_of(i), nothing);
    });
    return true;
  }

  /// Adds in rank order.
  RF_DEVICE bool reduce_own(uint32_t which) {
    const uint32_t ranks = call_.work.links + 1;
    const uint32_t index = index_of(which);
    const uint32_t at = first_slot_ + slot_ + index * kPack;
    const Pack added = read(norm_.residual + start_, which, live_);
    Floats<Type> total;
    each<Floats<Type>::kCount>([&](uint32_t i) RF_INLINE { total.value[i] = -0.0F; });
#pragma unroll 1
    for (uint32_t first = 0; first < ranks; first += kWidth) {
      const uint32_t here = (1U << lesser(kWidth, ranks - first)) - 1;
      const uint32_t own = tiling_.rank - first < kWidth ? 1U << (tiling_.rank - first) : 0;
      Pack terms[kWidth];
      terms[0] = pick(which);
      each<kWidth>([&](uint32_t i) RF_INLINE { terms[i] = terms[0]; });
      if (!receive(
              here & ~own, terms,
              [&](uint32_t i) RF_INLINE { return call_.link(link_number(first + i)).in + at; },
              [&](uint32_t i) RF_INLINE { return first + i; })) {
        return false;
      }
      each<kWidth>([&](uint32_t i) RF_INLINE {
        if (has(here, i)) total.add(Floats<Type>::of(terms[i]));
      });
    }
    total.add(Floats<Type>::of(added));
    const Pack result = total.rounded();  // its NaNs don't look like an empty packet
    if (tiling_.two_hops) send_to_all(tiling_.share.value + index, result);
    each<kPacks>([&](uint32_t k) RF_INLINE { assign_if(k == which, packs_[k], result); });
    return true;
  }

  const Call& call_;
  const NormArguments& norm_;
  const NormTiling& tiling_;
  uint32_t row_;     ///< in a tile
  uint32_t column_;  ///< in bytes
  Hint hint_;
  // A bit for each Pack.
  uint32_t in_row_ = 0;
  uint32_t owned_ = 0;
  // In the block's first slot: that, as an offset in an inbox, and the places of each Pack.
  uint32_t first_slot_ = 0;
  uint32_t places_[kPacks] = {};
  uint32_t links_ = 0;  ///< a byte for each Pack

  // Of the tile.
  uint64_t start_ = 0;  ///< of the thread's first Pack, in a buffer
  uint32_t live_ = 0;   ///< `in_row_`, unless the rows have ended
  uint32_t slot_ = 0;   ///< bytes after the first
  Pack packs_[kPacks] = {};
};

template <rfDataType_t Type, bool Aligned>
__global__ void __launch_bounds__(stages::kFusedNormThreads, 1)
    ringfence_all_reduce_rms_norm(RF_KERNEL_ARGUMENT stages::FusedNormArguments arguments) {
  __shared__ Uninitialized<Common> shared;
  __shared__ float groups[2][stages::kFusedNormThreads / kNormLanes];
  Common& common = shared.get();
  const StageFrame& frame = arguments.norm.frame;
  const NormTiling& tiling = arguments.tiling;
  Call call{frame.work, common, 0, blockIdx.x};
  FusedNorm<Type, Aligned> norm(call, arguments);
  await_previous_kernel();
  norm.load_tile(blockIdx.x);
  load_context(frame.work, common, []() RF_INLINE {});
  __syncthreads();
  if (common.context.failed == 0) {
    call.number = common.calls + 1;
    const bool tells = blockIdx.x == 0 && wave() == 0;
    norm.find_places();
    norm.send(0);
    if (tells) post_headers<false>(call);
    norm.prefetch_tile(blockIdx.x, false);
    // A thread whose wait has failed goes on to the barriers, and its results are spoiled.
    bool sound = !tells || check_headers(call);
#pragma unroll 1
    for (uint32_t next = blockIdx.x + gridDim.x, slot = 0, turn = 0;;
         next += gridDim.x, turn ^= 1) {
      const bool last = next >= tiling.tiles;
      if (!last) norm.prefetch_tile(next, true);
      sound = sound && norm.reduce();
      if (last) {
        if (threadIdx.x == 0) call.admit_next();  // its packets show that the peers' blocks run
      } else if (next + (tiling.slots - 1) * gridDim.x < tiling.tiles) {
        fence_system();  // puts the emptied packets before the next tile's
      }
      norm.normalize(groups[turn]);
      if (last) break;
      slot = slot + 1 == tiling.slots ? 0 : slot + 1;
      norm.load_tile(next);
      if (sound) norm.send(slot);
    }
  }
  __syncthreads();
  if ((common.faulted | common.context.failed) != 0) {
    end_failed_work(frame.work, common, 1, true, [&]() RF_INLINE { spoil(frame); });
  }
  leave(frame.work, common, 1, 1);
}

}  // namespace rf::kernels
// NOLINTEND(modernize-avoid-c-arrays)
