// One thread's work on one step of the packet path. A lone wave spends several cycles on each
// instruction, so their number is the latency: whole Packs take unrolled code with few branches,
// and all that is rare is found by a mask and done afterwards.
#pragma once

#include "executor/gpu/access.hpp"
#include "executor/gpu/arithmetic.hpp"
#include "executor/gpu/call.hpp"

namespace rf::kernels {

/// An operand's whole chunk.
struct alignas(16) Stretch {
  std::byte* at;
  uint32_t whole;  ///< bytes that can be accessed as Packs, unchanged
  uint32_t bytes;  ///< 0 on a link, where everything is whole

  [[nodiscard]] RF_DEVICE bool is_link() const { return bytes == 0; }
};

/// Each half of a packet arrives whole, so one word of it tells.
RF_DEVICE bool looks_empty(const Pack& pack) {
  constexpr auto kWord = static_cast<uint32_t>(InboxLayout::kNotArrived >> 32);
  return pack.word[1] == kWord || pack.word[3] == kWord;
}

class PacketMover {
 public:
  /// Up to this many Stretches past the last may be read.
  static constexpr uint32_t kWidth = 8;

  RF_DEVICE PacketMover(const Call& call, const Operand* operands, const Stretch* stretches)
      : call_(call), operands_(operands), stretches_(stretches) {}

  RF_DEVICE bool run(const Instruction& step, uint32_t at) {
    at_ = at;
    const bool pairs = step.action == Action::Copy;
    if (!pairs && at >= stretches_[step.first].whole && at >= stretches_[step.first].bytes) {
      return true;
    }
    const uint32_t targets = step.first + step.sources;
    Accumulators total{};
    Packs packs = {};
#pragma unroll 1
    for (uint32_t s = step.first; s < targets; s += kWidth) {
      const uint32_t count = targets - s;
      if (!fetch(s, count, packs)) return false;
      if (pairs) {
        deliver(s + step.sources, count, [&](uint32_t i) -> const Pack& { return packs[i]; });
      } else if (step.action != Action::Spread) {
        fold(s, count, s == step.first, step.action, total, packs);
      }
    }
#pragma unroll 1
    for (uint32_t t = 0; !pairs && t < step.targets; t += kWidth) {
      deliver(targets + t, step.targets - t, [&](uint32_t) -> const Pack& { return packs[0]; });
    }
    return true;
  }

 private:
  static constexpr uint32_t kLooksPerEscape = 16;
  using Packs = Pack[kWidth];

  /// Calls `body` for 0 up to 1, 3 or 7, whichever first covers `count`.
  template <class Body>
  RF_DEVICE static void each(uint32_t count, Body body) {
    body(0);
    body(1);
    if (count <= 2) return;
    body(2);
    body(3);
    if (count <= 4) return;
#pragma unroll
    for (uint32_t i = 4; i < kWidth; ++i) body(i);
  }

  /// Chooses among registers.
  template <class Get>
  RF_DEVICE static Pack pick(uint32_t which, Get get) {
    Pack pack = get(0);
#pragma unroll
    for (uint32_t i = 1; i < kWidth; ++i) {
#pragma unroll
      for (int w = 0; w < 4; ++w) pack.word[w] = i == which ? get(i).word[w] : pack.word[w];
    }
    return pack;
  }

  RF_DEVICE bool fetch(uint32_t first, uint32_t count, Packs& packs) const {
    std::byte* places[kWidth] = {};
    uint32_t awaited = 0;
    uint32_t ragged = 0;
    each(count, [&](uint32_t i) {
      const Stretch source = stretches_[first + i];
      const bool whole = i < count && at_ < source.whole;
      places[i] = source.at + at_;
      if (whole) packs[i] = load_packet(places[i]);
      awaited |= whole && source.is_link() ? 1U << i : 0;
      ragged |= i < count && !whole && at_ < source.bytes ? 1U << i : 0;
    });
    if (ragged != 0) fetch_ragged(first, ragged, packs);
    if (awaited == 0) return true;

    Wait wait;
    for (uint32_t missing = awaited, escaped = 0, looks = 1;; ++looks) {
      uint32_t empty = 0;
      each(count, [&](uint32_t i) { empty |= looks_empty(packs[i]) ? 1U << i : 0; });
      missing &= empty & ~escaped;
      if (missing == 0) break;
      if (looks % kLooksPerEscape == 0) {
        escaped = take_escapes(first, missing);
        if (wait.gives_up(call_, link_of(first + first_lane(missing)).peer, Wait::For::Data)) {
          return false;
        }
      }
      each(count, [&](uint32_t i) {
        if ((missing >> i & 1) != 0) packs[i] = load_packet(places[i]);
      });
    }
    const Pack nothing = Pack::of(InboxLayout::kNotArrived, InboxLayout::kNotArrived);
    each(count, [&](uint32_t i) {
      if ((awaited >> i & 1) != 0) store_packet(places[i], nothing);
    });
    return true;
  }

  RF_DEVICE void fetch_ragged(uint32_t first, uint32_t ragged, Packs& packs) const {
#pragma unroll 1
    for (; ragged != 0; ragged &= ragged - 1) {
      const uint32_t which = first_lane(ragged);
      const Stretch source = stretches_[first + which];
      Pack pack = load_bytes(source.at + at_, lesser(kPack, source.bytes - at_));
      if (call_.work.signature.op() == Op::PreMulSum) {
        pack = call_.arithmetic().premultiply(pack);
      }
#pragma unroll
      for (uint32_t i = 0; i < kWidth; ++i) {
#pragma unroll
        for (int w = 0; w < 4; ++w) packs[i].word[w] = i == which ? pack.word[w] : packs[i].word[w];
      }
    }
  }

  /// Adds the Packs to the total. After the last sources, the first Pack is the result.
  RF_DEVICE void fold(uint32_t first, uint32_t count, bool starts, Action action,
                      Accumulators& total, Packs& packs) const {
    const Arithmetic& arithmetic = call_.arithmetic();
    const bool finish = action == Action::Finish;
    if (arithmetic.common()) {
      arithmetic.as_common([&](const Arithmetic& known) RF_INLINE {
        each(count, [&](uint32_t i) RF_INLINE {
          if (i >= count) return;
          known.add(total, known.widen(packs[i], operands_[first + i].form), starts && i == 0);
        });
        packs[0] = known.narrow(total, finish);
      });
      return;
    }
    arithmetic.with_size([&](const Arithmetic& known) RF_INLINE {
#pragma unroll 1
      for (uint32_t i = 0; i < lesser(count, kWidth); ++i) {
        const Pack pack = pick(i, [&](uint32_t j) -> const Pack& { return packs[j]; });
        known.add(total, known.widen(pack, operands_[first + i].form), starts && i == 0);
      }
      packs[0] = known.narrow(total, finish);
    });
  }

  template <class Get>
  RF_DEVICE void deliver(uint32_t first, uint32_t count, Get pack_for) const {
    uint32_t rare = 0;
    each(count, [&](uint32_t i) {
      const Stretch target = stretches_[first + i];
      const bool whole = i < count && at_ < target.whole;
      if (whole) store_packet(target.at + at_, pack_for(i));
      const bool escapes = whole && target.is_link() && looks_empty(pack_for(i));
      rare |= escapes || (i < count && !whole && at_ < target.bytes) ? 1U << i : 0;
    });
#pragma unroll 1
    for (; rare != 0; rare &= rare - 1) {
      const uint32_t which = first_lane(rare);
      const Stretch target = stretches_[first + which];
      if (target.is_link()) {
        send_escape(first + which);
      } else {
        store_bytes(target.at + at_, pick(which, pack_for), lesser(kPack, target.bytes - at_));
      }
    }
  }

  [[nodiscard]] RF_DEVICE const Connection& link_of(uint32_t operand) const {
    return call_.link(operands_[operand].link);
  }

  [[nodiscard]] RF_DEVICE uint8_t* escape(std::byte* inbox, uint32_t operand) const {
    const InboxLayout& layout = call_.context().port.layout;
    const size_t packet = (stretches_[operand].at + at_ - inbox - layout.packets_at(0)) / kPack;
    return reinterpret_cast<uint8_t*>(inbox + layout.escapes_at() + packet);
  }

  RF_DEVICE void send_escape(uint32_t target) const {
    fence_system();  // pairs with the one in take_escapes
    store_relaxed(escape(link_of(target).out, target), uint8_t{1});
  }

  /// Returns the bits of `missing` whose packets have come with an escape, and consumes those.
  [[nodiscard]] RF_DEVICE uint32_t take_escapes(uint32_t first, uint32_t missing) const {
    uint32_t escaped = 0;
#pragma unroll 1
    for (; missing != 0; missing &= missing - 1) {
      const uint32_t which = first_lane(missing);
      uint8_t* flag = escape(link_of(first + which).in, first + which);
      if (load_relaxed(flag) == 0) continue;
      store_relaxed(flag, uint8_t{0});
      fence_system();  // pairs with the one in send_escape
      escaped |= 1U << which;
    }
    return escaped;
  }

  const Call& call_;
  const Operand* operands_;
  const Stretch* stretches_;
  uint32_t at_ = 0;
};

}  // namespace rf::kernels
