// The path for small messages, which has no fence and no barrier. Each thread takes its own 16
// bytes of every chunk through the whole program, and the data is its own flag: an empty packet
// holds kNotArrived in both 8-byte halves, and the receiver puts that back. So a link carries no
// more bytes than the data, and no flag is left to be mistaken after a wrap-around.
//
// Data that happens to equal kNotArrived is sent as it is, followed by a fence and an escape byte.
// Calls use the two packet areas in turn, which is safe for the same reason as with notes.
#pragma once

#include "executor/gpu/access.hpp"
#include "executor/gpu/arithmetic.hpp"
#include "executor/gpu/call.hpp"

namespace rf::kernels {

struct PacketMemory {
  uint64_t program[kPacketProgramWords];
};

/// A barrier must follow.
RF_DEVICE void load_program(const Work& work, PacketMemory& memory) {
  // From the far end of the block, so that these loads don't queue behind load_common's.
  const uint32_t first = (2 * blockDim.x - 1 - wave_size() - threadIdx.x) % blockDim.x;
  for (uint32_t i = first; i < work.program_words; i += blockDim.x) {
    memory.program[i] = work.program[i];
  }
}

RF_DEVICE bool looks_empty(const Pack& pack) {
  return pack.half(0) == InboxLayout::kNotArrived || pack.half(1) == InboxLayout::kNotArrived;
}

/// One thread's work on one step. `Width` sources are in flight at once.
template <uint32_t Width>
class PacketStep {
 public:
  RF_DEVICE PacketStep(const Call& call, const Arithmetic& arithmetic)
      : call_(call),
        arithmetic_(arithmetic),
        chunks_(Chunks::of(call.work.signature, call.work.chunk_bytes)),
        box_bytes_(round_up(static_cast<uint32_t>(call.work.chunk_bytes), kPack)),
        area_(static_cast<uint32_t>(call.context().layout.packets_at(call.number))) {}

  RF_DEVICE bool run(const Instruction& step, const Operand* sources, uint32_t at) {
    at_ = at;
    const Operand* targets = sources + step.sources;
    const bool reduces = step.action == Action::Reduce || step.action == Action::Finish;
    if (step.action != Action::Copy && length(sources[0]) == 0) return true;
    Accumulators total{};
    Pack packs[Width];
#pragma unroll 1
    for (uint32_t s = 0; s < step.sources; s += Width) {
      const uint32_t count = lesser(Width, step.sources - s);
      if (!fetch(sources + s, count, packs)) return false;
#pragma unroll
      for (uint32_t i = 0; i < Width; ++i) {
        if (i >= count) break;
        if (step.action == Action::Copy) deliver(targets[s + i], packs[i]);
        if (!reduces) continue;
        const Accumulators next = arithmetic_.widen(packs[i], sources[s + i].form);
        if (s + i == 0) {
          total = next;
        } else {
          arithmetic_.combine(total, next);
        }
      }
    }
    if (step.action == Action::Copy) return true;
    if (reduces) packs[0] = arithmetic_.narrow(total, step.action == Action::Finish);
#pragma unroll 1
    for (uint32_t t = 0; t < step.targets; ++t) deliver(targets[t], packs[0]);
    return true;
  }

 private:
  // Messages on this path are far below 4 GiB.
  [[nodiscard]] RF_DEVICE uint32_t position(const Operand& operand) const {
    return operand.chunk * static_cast<uint32_t>(chunks_.each) + at_;
  }
  [[nodiscard]] RF_DEVICE uint32_t length(const Operand& operand) const {
    const auto end = static_cast<uint32_t>(chunks_.end);
    if (position(operand) >= end) return 0;
    return lesser(lesser(kPack, static_cast<uint32_t>(chunks_.each) - at_),
                  end - position(operand));
  }
  [[nodiscard]] RF_DEVICE uint32_t packet_at(const Operand& operand) const {
    return area_ + operand.box * box_bytes_ + at_;
  }
  [[nodiscard]] RF_DEVICE std::byte* arrival(const Operand& operand) const {
    return call_.link(operand.link).in + packet_at(operand);
  }
  [[nodiscard]] RF_DEVICE uint8_t* escape(std::byte* inbox, const Operand& operand) const {
    const InboxLayout& layout = call_.context().layout;
    return reinterpret_cast<uint8_t*>(inbox + layout.escapes_at() +
                                      (packet_at(operand) - layout.packets_at(0)) / kPack);
  }

  /// Returns the bits of `pending` whose packets have come with an escape, and consumes those.
  RF_DEVICE uint32_t take_escapes(const Operand* sources, uint32_t pending) const {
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

  RF_DEVICE bool fetch(const Operand* sources, uint32_t count, Pack (&packs)[Width]) const {
    uint32_t awaited = 0;
#pragma unroll
    for (uint32_t i = 0; i < Width; ++i) {
      packs[i] = Pack{};
      if (i >= count) continue;
      const Operand source = sources[i];
      const uint32_t bytes = length(source);
      if (bytes == 0) continue;
      if (source.place == Place::Link) {
        awaited |= 1U << i;
        continue;
      }
      packs[i] = load_bytes(call_.work.input + position(source), bytes, Keep::Normal);
      if (arithmetic_.premultiplies()) packs[i] = arithmetic_.premultiply(packs[i]);
    }
    Wait wait;
    uint32_t escaped = 0;
    for (uint32_t pending = awaited, looks = 1; pending != 0; ++looks) {
#pragma unroll
      for (uint32_t i = 0; i < Width; ++i) {
        if ((pending >> i & 1) != 0) packs[i] = load_packet(arrival(sources[i]));
      }
      pending &= ~escaped;
#pragma unroll
      for (uint32_t i = 0; i < Width; ++i) {
        if (!looks_empty(packs[i])) pending &= ~(1U << i);
      }
      if (pending == 0) break;
      if (looks % kLooksPerEscape == 0) escaped = take_escapes(sources, pending);
      const int peer = call_.link(sources[first_lane(pending)].link).peer;
      if (wait.gives_up(call_, peer, Wait::For::Data)) return false;
    }
#pragma unroll
    for (uint32_t i = 0; i < Width; ++i) {
      if ((awaited >> i & 1) == 0) continue;
      store_packet(arrival(sources[i]),
                   Pack::of(InboxLayout::kNotArrived, InboxLayout::kNotArrived));
    }
    return true;
  }

  RF_DEVICE void deliver(const Operand& target, const Pack& pack) const {
    const uint32_t bytes = length(target);
    if (bytes == 0) return;
    if (target.place != Place::Link) {
      store_bytes(call_.work.output + position(target), pack, bytes, Keep::Normal);
      return;
    }
    std::byte* inbox = call_.link(target.link).out;
    store_packet(inbox + packet_at(target), pack);
    if (looks_empty(pack)) {
      fence_system();  // pairs with the one in take_escapes
      announce(escape(inbox, target), uint8_t{1});
    }
  }

  static constexpr uint32_t kLooksPerEscape = 32;
  const Call& call_;
  const Arithmetic& arithmetic_;
  Chunks chunks_;
  uint32_t box_bytes_;
  uint32_t area_;
  uint32_t at_ = 0;
};

template <uint32_t Width>
RF_DEVICE void run_packet_program(const Call& call, const Program& program,
                                  const Arithmetic& arithmetic) {
  const uint32_t movers = blockDim.x - kSteeringThreads;
  // Neighbouring groups of threads are in different blocks, so a short message uses them all.
  const uint32_t thread = threadIdx.x - kSteeringThreads;
  const uint32_t first = ((thread / 64 * call.work.blocks + blockIdx.x) * 64 + thread % 64) * kPack;
  PacketStep<Width> runner(call, arithmetic);
#pragma unroll 1
  for (uint32_t s = 0; s < program.steps; ++s) {
    const Instruction step = program.instructions()[s];
#pragma unroll 1
    for (uint32_t at = first; at < call.work.chunk_bytes; at += call.work.blocks * movers * kPack) {
      if (!runner.run(step, program.operands() + step.first, at)) return;
    }
  }
}

/// After load_program and a barrier. Every thread of the block calls.
RF_DEVICE void run_packets(const Call& call, const PacketMemory& memory) {
  if (threadIdx.x < kSteeringThreads) {
    if (blockIdx.x != 0 || wave() != 0) return;
    post_notes(call, locator::kStaged, locator::kStaged);
    check_notes(call);
    return;
  }
  if (call.work.chunk_bytes == 0) return;
  const auto& program = *reinterpret_cast<const Program*>(memory.program);
  Reduction reduction = call.reduction();
  if (!reduces(call.work.signature.collective())) reduction.type = rfFloat32;  // never used
  const Arithmetic arithmetic(reduction);
  if (arithmetic.common()) {
    arithmetic.with_type([&](const Arithmetic& known) __attribute__((always_inline)) {
      run_packet_program<8>(call, program, known);
    });
  } else {
    run_packet_program<1>(call, program, arithmetic);
  }
}

}  // namespace rf::kernels
