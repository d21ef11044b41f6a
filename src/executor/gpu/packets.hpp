// The path for small messages, which has no fence and no flag. Each thread takes its own 16 bytes
// of every chunk through the whole program, and the data shows its own arrival: an empty packet
// holds kNotArrived in both 8-byte halves, and the receiver puts that back. So a link carries no
// more bytes than the data, and no old flag can be mistaken after a wrap-around.
//
// Data that happens to equal kNotArrived is sent as it is, followed by a fence and an escape byte.
// Calls use the two packet areas in turn, which is safe for the same reason as with notes.
#pragma once

#include "executor/gpu/access.hpp"
#include "executor/gpu/arithmetic.hpp"
#include "executor/gpu/call.hpp"

namespace rf::kernels {

struct PacketMemory {
  uint64_t words[kPacketProgramWords];
  Entry entries[kPacketProgramWords];  ///< one for each operand, covering its whole chunk

  [[nodiscard]] RF_DEVICE const Program& program() const {
    return *reinterpret_cast<const Program*>(words);
  }
};

/// A barrier must follow.
RF_DEVICE void load_program(const Work& work, PacketMemory& memory) {
  // In another wave than load_common's loads, so that they don't wait for each other.
  const uint32_t first = threadIdx.x + (threadIdx.x < 32 ? blockDim.x : 0) - 32;
  for (uint32_t i = first; i < work.program_words; i += blockDim.x)
    memory.words[i] = work.program[i];
}

/// One thread for each operand does the address arithmetic, so that the movers don't all repeat it.
RF_DEVICE void resolve_operands(const Call& call, PacketMemory& memory) {
  const Work& work = call.work;
  const Operand* operands = memory.program().operands();
  const auto count = static_cast<uint32_t>(
      reinterpret_cast<const Operand*>(memory.words + work.program_words) - operands);
  const auto each = static_cast<uint32_t>(work.chunk_bytes);
  for (uint32_t i = threadIdx.x - kSteeringThreads; i < count; i += blockDim.x - kSteeringThreads) {
    const Operand operand = operands[i];
    std::byte* at = operand.is_target ? work.output : const_cast<std::byte*>(work.input);
    at += operand.chunk * each;
    if (operand.place == Place::Link) {
      const LinkEnds& link = call.link(operand.link);
      at = (operand.is_target ? link.out : link.in) +
           call.context().layout.packets_at(call.number) + operand.box * round_up(each, kPack);
    }
    memory.entries[i] = {at,
                         Chunks::of(work.signature, each).length(operand.chunk, 0, each),
                         operand.place,
                         operand.form,
                         operand.link,
                         Keep::Normal};
  }
}

RF_DEVICE bool looks_empty(const Pack& pack) {
  return pack.half(0) == InboxLayout::kNotArrived || pack.half(1) == InboxLayout::kNotArrived;
}

/// One thread's work on one step.
class PacketMover {
 public:
  RF_DEVICE explicit PacketMover(const Call& call)
      : call_(call),
        arithmetic_(call.reduction()),
        in_words_((low_bits(call.work.input) | call.work.signature.bytes()) % 4 == 0 &&
                  !arithmetic_.premultiplies()) {}

  RF_DEVICE bool run(const Instruction& step, const Entry* sources, uint32_t at) {
    at_ = at;
    const Entry* targets = sources + step.sources;
    if (step.action != Action::Copy && at >= sources[0].bytes) return true;
    const bool reduces = step.action == Action::Reduce || step.action == Action::Finish;
    Accumulators total{};
#pragma unroll 1
    for (uint32_t s = 0; s < step.sources; s += kWidth) {
      const uint32_t count = lesser(kWidth, step.sources - s);
      const bool last = s + count == step.sources;
      Packs packs;
      if (!fetch(sources + s, count, packs)) return false;
      if (reduces) fold(sources + s, count, s == 0, last, step.action, total, packs);
      const bool pairs = step.action == Action::Copy;
      const uint32_t deliveries = pairs ? count : last ? step.targets : 0;
#pragma unroll 1
      for (uint32_t t = 0; t < deliveries; ++t) {
        deliver(targets[pairs ? s + t : t], packs[0]);
        if (pairs) rotate(packs);
      }
    }
    return true;
  }

 private:
  static constexpr uint32_t kWidth = 8;  ///< sources in flight at once
  static constexpr uint32_t kLooksPerEscape = 32;
  using Packs = Pack[kWidth];

  /// Lets a loop that isn't unrolled go through registers.
  RF_DEVICE static void rotate(Packs& packs) {
    const Pack first = packs[0];
#pragma unroll
    for (uint32_t i = 1; i < kWidth; ++i) packs[i - 1] = packs[i];
    packs[kWidth - 1] = first;
  }

  [[nodiscard]] RF_DEVICE uint32_t length(const Entry& entry) const {
    return lesser(kPack, entry.bytes - at_);
  }

  [[nodiscard]] RF_DEVICE uint8_t* escape(std::byte* inbox, const Entry& entry) const {
    const InboxLayout& layout = call_.context().layout;
    const size_t packet = (entry.at + at_ - inbox - layout.packets_at(0)) / kPack;
    return reinterpret_cast<uint8_t*>(inbox + layout.escapes_at() + packet);
  }

  /// Returns the bits of `pending` whose packets have come with an escape, and consumes those.
  RF_DEVICE uint32_t take_escapes(const Entry* sources, uint32_t pending) const {
    uint32_t escaped = 0;
#pragma unroll 1
    for (uint32_t i = 0; pending >> i != 0; ++i) {
      if ((pending >> i & 1) == 0) continue;
      uint8_t* flag = escape(call_.link(sources[i].link).in, sources[i]);
      if (observe(flag) == 0) continue;
      announce(flag, uint8_t{0});
      fence_system();  // pairs with the one in deliver
      escaped |= 1U << i;
    }
    return escaped;
  }

  RF_DEVICE bool fetch(const Entry* sources, uint32_t count, Packs& packs) const {
    uint32_t awaited = 0;
    uint32_t awkward = 0;
#pragma unroll
    for (uint32_t i = 0; i < kWidth; ++i) packs[i] = Pack{};
#pragma unroll
    for (uint32_t i = 0; i < kWidth; ++i) {
      if (i >= count) break;
      const Entry source = sources[i];
      if (at_ >= source.bytes) continue;
      if (source.place == Place::Link) {
        awaited |= 1U << i;
      } else if (in_words_) {
        packs[i] = load_words(source.at + at_, length(source), Keep::Normal);
      } else {
        awkward |= 1U << i;
      }
    }
#pragma unroll 1
    for (uint32_t i = 0; awkward != 0 && i < kWidth; ++i, rotate(packs)) {
      if ((awkward >> i & 1) == 0) continue;
      packs[0] = load_bytes(sources[i].at + at_, length(sources[i]), Keep::Normal);
      if (arithmetic_.premultiplies()) packs[0] = arithmetic_.premultiply(packs[0]);
    }
    return awaited == 0 || receive(sources, awaited, packs);
  }

  RF_DEVICE bool receive(const Entry* sources, uint32_t awaited, Packs& packs) const {
    Wait wait;
    uint32_t escaped = 0;
    for (uint32_t pending = awaited, looks = 1;; ++looks) {
#pragma unroll
      for (uint32_t i = 0; i < kWidth; ++i) {
        if ((pending >> i & 1) != 0) packs[i] = load_packet(sources[i].at + at_);
      }
      pending &= ~escaped;
#pragma unroll
      for (uint32_t i = 0; i < kWidth; ++i) {
        if (!looks_empty(packs[i])) pending &= ~(1U << i);
      }
      if (pending == 0) break;
      if (looks % kLooksPerEscape == 0) escaped = take_escapes(sources, pending);
      const int peer = call_.link(sources[first_lane(pending)].link).peer;
      if (wait.gives_up(call_, peer, Wait::For::Data)) return false;
    }
#pragma unroll
    for (uint32_t i = 0; i < kWidth; ++i) {
      if ((awaited >> i & 1) == 0) continue;
      store_packet(sources[i].at + at_,
                   Pack::of(InboxLayout::kNotArrived, InboxLayout::kNotArrived));
    }
    return true;
  }

  /// Adds the Packs to the total. After the `last`, the first of them is the result.
  RF_DEVICE void fold(const Entry* sources, uint32_t count, bool first, bool last, Action action,
                      Accumulators& total, Packs& packs) const {
    if (arithmetic_.common()) {
      arithmetic_.with_type([&](const Arithmetic& known) __attribute__((always_inline)) {
#pragma unroll
        for (uint32_t i = 0; i < kWidth; ++i) {
          if (i >= count) break;
          known.add(total, known.widen(packs[i], sources[i].form), first && i == 0);
        }
        if (last) packs[0] = known.narrow(total, action == Action::Finish);
      });
      return;
    }
#pragma unroll 1
    for (uint32_t i = 0; i < count; ++i, rotate(packs)) {
      arithmetic_.add(total, arithmetic_.widen(packs[0], sources[i].form), first && i == 0);
    }
    if (last) packs[0] = arithmetic_.narrow(total, action == Action::Finish);
  }

  RF_DEVICE void deliver(const Entry target, const Pack& pack) const {
    if (at_ >= target.bytes) return;
    if (target.place != Place::Link) {
      store_bytes(target.at + at_, pack, length(target), Keep::Normal);
      return;
    }
    store_packet(target.at + at_, pack);
    if (looks_empty(pack)) {
      fence_system();  // pairs with the one in take_escapes
      announce(escape(call_.link(target.link).out, target), uint8_t{1});
    }
  }

  const Call& call_;
  Arithmetic arithmetic_;
  bool in_words_;
  uint32_t at_ = 0;
};

/// After load_program and a barrier. Every thread of the block calls.
RF_DEVICE void run_packets(const Call& call, PacketMemory& memory) {
  const Work& work = call.work;
  const bool tells = blockIdx.x == 0 && wave() == 0;
  const bool moves = threadIdx.x >= kSteeringThreads && work.chunk_bytes != 0;
  if (tells) post_notes(call, locator::kStaged, locator::kStaged);
  if (moves) resolve_operands(call, memory);
  __syncthreads();
  if (tells) check_notes(call);
  if (!moves) return;

  // Neighbouring groups of threads are in different blocks, so a short message uses them all.
  const uint32_t thread = threadIdx.x - kSteeringThreads;
  const uint32_t first = ((thread / 64 * work.blocks + blockIdx.x) * 64 + thread % 64) * kPack;
  const uint32_t stride = work.blocks * (blockDim.x - kSteeringThreads) * kPack;
  const auto end = static_cast<uint32_t>(work.chunk_bytes);
  if (first >= end) return;
  PacketMover mover(call);
#pragma unroll 1
  for (uint32_t s = 0; s < memory.program().steps; ++s) {
    const Instruction step = memory.program().instructions()[s];
#pragma unroll 1
    for (uint32_t at = first; at < end; at += stride) {
      if (!mover.run(step, memory.entries + step.first, at)) return;
    }
  }
}

}  // namespace rf::kernels
