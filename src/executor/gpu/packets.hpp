// The path for small messages, which has no fence and no flag. Each thread takes its own 16 bytes
// of every chunk through the whole program, and the data shows its own arrival: an empty packet
// holds kNotArrived in both 8-byte halves, and the receiver puts that back. So a link carries no
// more bytes than the data, and no old flag can be mistaken after a wrap-around.
//
// Data that happens to equal kNotArrived is sent as it is, followed by a fence and an escape byte.
// Calls use the two packet areas in turn, which is safe for the same reason as with headers.
#pragma once

#include "executor/gpu/packet_mover.hpp"

namespace rf::kernels {

template <uint32_t Words>
struct PacketProgram {
  uint64_t words[Words + PacketMover::kWidth];
  Stretch stretches[Words + PacketMover::kWidth];  ///< one for each operand

  [[nodiscard]] RF_DEVICE const Program& program() const {
    return *reinterpret_cast<const Program*>(words);
  }
};
using PacketMemory = PacketProgram<kProgramWords>;

/// A barrier must follow.
RF_DEVICE void load_program(const Work& work, PacketMemory& memory) {
  copy_program(work.program, work.program_words, memory.words, 1);
}

/// One thread for each operand does the address arithmetic, so that the movers don't all repeat it.
/// The call's packets start `skipped` bytes into their area.
template <bool Network, class Memory>
RF_DEVICE void resolve_operands(const Call& call, uint32_t thread, uint32_t threads, Memory& memory,
                                uint32_t skipped = 0) {
  const Work& work = call.work;
  const Operand* operands = memory.program().operands();
  const auto count = static_cast<uint32_t>(
      reinterpret_cast<const Operand*>(memory.words + work.program_words) - operands);
  const auto each = static_cast<uint32_t>(work.chunk_bytes);
  const auto end = static_cast<uint32_t>(Chunks::of(work.signature, each).end);
  auto* const input = const_cast<std::byte*>(work.input);
  std::byte* const output = work.output;
#pragma unroll 1
  for (uint32_t i = thread; i < count; i += threads) {
    const Operand operand = operands[i];
    const uint32_t start = operand.chunk * each;
    const uint32_t bytes = start < end ? lesser(each, end - start) : 0;
    if (operand.place == Place::Link && is_remote<Network>(call.link(operand.link))) {
      memory.stretches[i] = {nullptr, round_up(bytes, kPack), bytes};  // see await_step
    } else if (operand.place == Place::Link) {
      const Connection& link = call.link(operand.link);
      const uint32_t offset = call.context().packets_at[call.number & 1] + skipped +
                              operand.box * round_up(each, kPack);
      memory.stretches[i] = {(operand.is_target ? link.out : link.in) + offset, bytes, 0};
    } else {
      std::byte* at = (operand.is_target ? output : input) + start;
      const bool plain =
          low_bits(at) % kPack == 0 && (operand.is_target || work.signature.op() != Op::PreMulSum);
      memory.stretches[i] = {at, plain ? bytes / kPack * kPack : 0, bytes};
    }
  }
}

/// The packets of each chunk that one thread takes through a program.
struct PacketShare {
  const Program* program;
  const Stretch* stretches;
  uint32_t first;
  uint32_t end;
  uint32_t stride;
};

/// After load_program and a barrier. Every thread of the block calls, and those with a share
/// `take` it.
template <class Take>
RF_DEVICE void start_packets(const Call& call, PacketMemory& memory, Take take) {
  const Work& work = call.work;
  const bool tells = call.block == 0 && wave() == 0;
  const auto end = static_cast<uint32_t>(work.chunk_bytes);
  // The threads that steer come last, so they move data only when all the others do.
  const uint32_t thread =
      threadIdx.x + (threadIdx.x < kSteeringThreads ? blockDim.x : 0) - kSteeringThreads;
  if (tells) post_headers<false>(call);
  if (end != 0) resolve_operands<false>(call, thread, blockDim.x, memory);
  __syncthreads();
  if (tells) {
    if (!check_headers(call)) return;
    if (work.blocks == 1) call.admit_next();  // a header shows only that a first block is running
  }
  // Neighbouring groups of threads are in different blocks, so a short message uses them all.
  const uint32_t first = ((thread / 64 * work.blocks + call.block) * 64 + thread % 64) * kPack;
  if (first >= end) return;
  take({&memory.program(), memory.stretches, first, end, work.blocks * blockDim.x * kPack});
}

/// False if a wait has failed.
RF_DEVICE bool move_packets(const Call& call, const PacketShare& share) {
  const Program& program = *share.program;
  PacketMover mover(call, program.operands(), share.stretches);
#pragma unroll 1
  for (uint32_t s = 0, steps = program.steps; s < steps; ++s) {
    const Instruction step = program.instructions()[s];
#pragma unroll 1
    for (uint32_t at = share.first; at < share.end; at += share.stride) {
      if (!mover.run(step, at)) return false;
    }
  }
  return true;
}

}  // namespace rf::kernels
