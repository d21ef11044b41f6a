// The all-reduce, the residual and the norm as one kernel. The sum travels as packets (see
// executor/gpu/packets.hpp), and rows stay in registers from their first load to their last store.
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

template <rfDataType_t Type>
class FusedNorm {
 public:
  static constexpr uint32_t kPacks = stages::NormTiling::kMostPacks / stages::kFusedNormThreads;
  static constexpr uint32_t kGroups = stages::NormTiling::kMostPacks / kNormLanes;

  RF_DEVICE FusedNorm(const Call& call, const stages::FusedNormArguments& arguments)
      : call_(call), norm_(arguments.norm), tiling_(arguments.tiling) {}

  /// Needs no Common, so its trip to memory overlaps that one's.
  RF_DEVICE void load_tile(uint32_t tile) {
    start_ = uint64_t{tile} * tiling_.rows * row_bytes();
    rows_ = lesser(tiling_.rows, norm_.rows - tile * tiling_.rows);
    each_in_use([&](uint32_t k, const Spot& spot) RF_INLINE {
      packs_[k] = load_floats(norm_.send + start_ + spot.offset, spot.bytes, norm_.aligned);
      if (spot.bytes != 0 && owns(spot)) prefetch(norm_.residual + start_ + spot.offset);
    });
  }

  RF_DEVICE void prefetch_tile(uint32_t tile) const {
    const uint64_t start = uint64_t{tile} * tiling_.rows * row_bytes();
    const uint64_t end = uint64_t{lesser((tile + 1) * tiling_.rows, norm_.rows)} * row_bytes();
    const uint64_t at = start + threadIdx.x * kPacks * kPack;
    if (at < end) prefetch(norm_.send + at);
  }

  RF_DEVICE void send(uint32_t slot) {
    slot_ = call_.context().packets_at[call_.number & 1] +
            (blockIdx.x * tiling_.slots + slot) * tiling_.slot_bytes;
    each_in_use([&](uint32_t k, const Spot& spot) RF_INLINE {
      if (spot.bytes == 0) return;
      const Pack packet = as_packet(packs_[k]);
      if (!tiling_.two_hops) {
        send_to_all(packet_at(spot.index), packet);
      } else if (!owns(spot)) {
        store_packet(link_to(spot.owner).out + packet_at(spot.index), packet);
      }
    });
  }

  /// Leaves residualOut in the registers. False if a wait has failed.
  RF_DEVICE bool reduce() {
    if (call_.work.links == 1) return reduce_pair();
    uint32_t others = 0;
#pragma unroll 1
    for (uint32_t k = 0; k < kPacks && in_use(k); ++k) {
      const Spot spot = spot_of(k);
      if (spot.bytes == 0) continue;
      if (!owns(spot)) {
        others |= 1U << k;
      } else if (!reduce_own(k, spot)) {
        return false;
      }
    }
    return others == 0 ||
           receive(
               others, packs_, [&](uint32_t k) RF_INLINE { return spot_of(k).owner; },
               [&](uint32_t k) RF_INLINE { return tiling_.share.value + spot_of(k).index; });
  }

  /// Every thread of the block calls, since it is a barrier. `groups` has kGroups floats.
  RF_DEVICE void normalize(float* groups) const {
    Pack weights[kPacks];
    each_in_use([&](uint32_t k, const Spot& spot) RF_INLINE {
      weights[k] = load_floats(norm_.weight + spot.column, spot.bytes, norm_.aligned);
      store_floats(norm_.residual_out + start_ + spot.offset, packs_[k], spot.bytes, norm_.aligned);
      const float squares = squares_of_group<Type>(packs_[k]);
      if (threadIdx.x % kNormLanes == 0) groups[spot.pack / kNormLanes] = squares;
    });
    __syncthreads();
    const uint32_t row_groups = tiling_.row_packs.value / kNormLanes;
    each_in_use([&](uint32_t k, const Spot& spot) RF_INLINE {
      const float* row = groups + lesser(spot.row, tiling_.rows - 1) * row_groups;
      const uint32_t group = threadIdx.x % kNormLanes;
      const float squares = (group < row_groups ? row[group] : 0) +
                            (group + kNormLanes < row_groups ? row[group + kNormLanes] : 0);
      const Pack result =
          normed<Type>(norm_, packs_[k], norm_.scale(add_by_halves(squares)), weights[k]);
      store_floats(norm_.norm_out + start_ + spot.offset, result, spot.bytes, norm_.aligned);
    });
  }

 private:
  static constexpr uint32_t kWidth = 8;  ///< ranks whose packets are awaited at once

  /// Where a thread's kth Pack lies. It is worked out at each use, which spares registers.
  struct Spot {
    uint32_t pack;  ///< in the tile
    uint32_t row;
    uint32_t column;  ///< this and the next two are in bytes
    uint32_t offset;
    uint32_t bytes;
    uint32_t owner;
    uint32_t index;  ///< in the owner's share
  };

  [[nodiscard]] RF_DEVICE Spot spot_of(uint32_t k) const {
    const uint32_t pack = k * stages::kFusedNormThreads + fresh(threadIdx.x);
    const uint32_t row = tiling_.row_packs.into(pack);
    const uint32_t column = (pack - row * tiling_.row_packs.value) * kPack;
    const uint32_t owner = tiling_.share.into(pack);
    return {pack,
            row,
            column,
            row * row_bytes() + column,
            row < rows_ ? pack_bytes(column, row_bytes()) : 0,
            owner,
            pack - owner * tiling_.share.value};
  }
  [[nodiscard]] RF_DEVICE bool owns(const Spot& spot) const {
    return !tiling_.two_hops || spot.owner == tiling_.rank;
  }
  /// Whether any thread has a kth Pack.
  [[nodiscard]] RF_DEVICE bool in_use(uint32_t k) const {
    return k * stages::kFusedNormThreads < tiling_.rows * tiling_.row_packs.value;
  }

  template <uint32_t Count, class Body>
  RF_DEVICE static void each(Body body) {
#pragma unroll
    for (uint32_t k = 0; k < Count; ++k) body(k);
  }
  template <class Body>
  RF_DEVICE void each_in_use(Body body) const {
    each<kPacks>([&](uint32_t k) RF_INLINE {
      if (in_use(k)) body(k, spot_of(k));
    });
  }
  /// Chooses among registers.
  RF_DEVICE static void assign_if(bool wanted, Pack& to, const Pack& from) {
    each<4>([&](uint32_t w) RF_INLINE { to.word[w] = chosen(wanted, from.word[w], to.word[w]); });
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
  [[nodiscard]] RF_DEVICE uint32_t packet_at(uint32_t index) const { return slot_ + index * kPack; }
  [[nodiscard]] RF_DEVICE const Connection& link_to(uint32_t rank) const {
    return call_.link(rank > tiling_.rank ? rank - 1 : rank);
  }
  [[nodiscard]] RF_DEVICE Pack residual(const Spot& spot) const {
    return load_floats(norm_.residual + start_ + spot.offset, spot.bytes, norm_.aligned);
  }

  RF_DEVICE void send_to_all(uint32_t at, const Pack& packet) const {
#pragma unroll 1
    for (uint32_t link = 0; link < call_.work.links; ++link)
      store_packet(call_.link(link).out + at, packet);
  }

  /// Waits for a packet for each bit of `awaited`, and empties its place.
  template <uint32_t Count, class SenderOf, class IndexOf>
  RF_DEVICE bool receive(uint32_t awaited, Pack (&packs)[Count], SenderOf sender_of,
                         IndexOf index_of) const {
    const auto place = [&](uint32_t i)
                           RF_INLINE { return link_to(sender_of(i)).in + packet_at(index_of(i)); };
    Wait wait;
#pragma unroll 1
    for (uint32_t missing = awaited; missing != 0;) {
      each<Count>([&](uint32_t i) RF_INLINE {
        if ((missing >> i & 1) != 0) packs[i] = load_packet(place(i));
      });
      each<Count>([&](uint32_t i)
                      RF_INLINE { missing &= looks_empty(packs[i]) ? ~0U : ~(1U << i); });
      if (missing != 0 &&
          wait.gives_up(call_, static_cast<int>(sender_of(first_lane(missing))), Wait::For::Data)) {
        return false;
      }
    }
    const Pack nothing = Pack::of(InboxLayout::kNotArrived, InboxLayout::kNotArrived);
    each<Count>([&](uint32_t i) RF_INLINE {
      if ((awaited >> i & 1) != 0) store_packet(place(i), nothing);
    });
    return true;
  }

  /// With one peer, all of a thread's packets are awaited at once.
  RF_DEVICE bool reduce_pair() {
    Pack residuals[kPacks] = {};
    Pack theirs[kPacks] = {};
    uint32_t awaited = 0;
    each_in_use([&](uint32_t k, const Spot& spot) RF_INLINE {
      residuals[k] = residual(spot);
      awaited |= spot.bytes != 0 ? 1U << k : 0;
    });
    if (!receive(
            awaited, theirs, [&](uint32_t) RF_INLINE { return 1 - tiling_.rank; },
            [&](uint32_t k)
                RF_INLINE { return k * stages::kFusedNormThreads + fresh(threadIdx.x); })) {
      return false;
    }
    each_in_use([&](uint32_t k, const Spot& /*spot*/) RF_INLINE {
      auto total = Floats<Type>::of(packs_[k]);
      total.add(Floats<Type>::of(theirs[k]));
      total.add(Floats<Type>::of(residuals[k]));
      packs_[k] = total.rounded();
    });
    return true;
  }

  /// Adds in rank order.
  RF_DEVICE bool reduce_own(uint32_t which, const Spot& spot) {
    const uint32_t ranks = call_.work.links + 1;
    const Pack added = residual(spot);
    Floats<Type> total;
    each<Floats<Type>::kCount>([&](uint32_t i) RF_INLINE { total.value[i] = -0.0F; });
#pragma unroll 1
    for (uint32_t first = 0; first < ranks; first += kWidth) {
      Pack own = packs_[0];
      each<kPacks>([&](uint32_t k) RF_INLINE { assign_if(k == which, own, packs_[k]); });
      Pack terms[kWidth];
      uint32_t awaited = 0;
      each<kWidth>([&](uint32_t i) RF_INLINE {
        terms[i] = own;
        awaited |= first + i < ranks && first + i != tiling_.rank ? 1U << i : 0;
      });
      if (!receive(
              awaited, terms, [&](uint32_t i) RF_INLINE { return fresh(first) + i; },
              [&](uint32_t) RF_INLINE { return spot.index; })) {
        return false;
      }
      each<kWidth>([&](uint32_t i) RF_INLINE {
        if (first + i < ranks) total.add(Floats<Type>::of(terms[i]));
      });
    }
    total.add(Floats<Type>::of(added));
    const Pack result = total.rounded();  // its NaNs don't look like an empty packet
    if (tiling_.two_hops) send_to_all(packet_at(tiling_.share.value + spot.index), result);
    each<kPacks>([&](uint32_t k) RF_INLINE { assign_if(k == which, packs_[k], result); });
    return true;
  }

  const Call& call_;
  const NormArguments& norm_;
  const stages::NormTiling& tiling_;
  // Of the tile.
  uint64_t start_ = 0;  ///< in bytes
  uint32_t rows_ = 0;
  uint32_t slot_ = 0;  ///< as an offset in an inbox
  Pack packs_[kPacks] = {};
};

template <rfDataType_t Type>
__global__ void __launch_bounds__(stages::kFusedNormThreads, 1)
    ringfence_all_reduce_rms_norm(RF_KERNEL_ARGUMENT stages::FusedNormArguments arguments) {
  __shared__ Uninitialized<Common> shared;
  __shared__ float groups[2][FusedNorm<Type>::kGroups];
  Common& common = shared.get();
  const StageFrame& frame = arguments.norm.frame;
  const uint32_t tiles = arguments.tiling.tiles;
  Call call{frame.work, common, 0, blockIdx.x};
  FusedNorm<Type> norm(call, arguments);
  await_previous_kernel();
  // A thread whose wait has failed goes on to the barriers, and its results are spoiled.
  bool sound = true;
#pragma unroll 1
  for (uint32_t tile = blockIdx.x, turn = 0, slot = 0; tile < tiles; tile += gridDim.x, ++turn) {
    const bool tells = turn == 0 && blockIdx.x == 0 && wave() == 0;
    norm.load_tile(tile);
    if (turn == 0) {
      load_context(frame.work, common, []() RF_INLINE {});
      __syncthreads();
      if (common.context.failed != 0) break;
      call.number = common.calls + 1;
    }
    if (tells) post_headers<false>(call);
    if (sound) norm.send(slot);
    if (tile + gridDim.x < tiles) norm.prefetch_tile(tile + gridDim.x);
    if (tells) sound = check_headers(call);
    sound = sound && norm.reduce();
    if (tile + gridDim.x >= tiles) {
      if (threadIdx.x == 0) call.admit_next();  // its packets show that the peers' blocks run
    } else if (tile + arguments.tiling.slots * gridDim.x < tiles) {
      fence_system();  // puts the emptied packets before the next tile's
    }
    norm.normalize(groups[turn % 2]);
    if (++slot == arguments.tiling.slots) slot = 0;
  }
  __syncthreads();
  if ((common.faulted | common.context.failed) != 0) {
    end_failed_work(frame.work, common, 1, true, [&]() RF_INLINE { spoil(frame); });
  }
  leave(frame.work, common, 1, 1);
}

}  // namespace rf::kernels
// NOLINTEND(modernize-avoid-c-arrays)
