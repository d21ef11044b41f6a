// The path for large messages: a program, pipelined through slots or run on peers' buffers.
#pragma once

#include "executor/gpu/copy_piece.hpp"
#include "executor/gpu/dispatcher.hpp"
#include "executor/gpu/reduce_piece.hpp"

namespace rf::kernels {

struct SlotMemory {
  TaskQueue queue;
  ZeroCopyMemory zero_copy;
  uint64_t words[kProgramWords];  ///< the block's variant of the staged program, if it fits
};

RF_DEVICE const uint64_t* variant_of(const Work& work, uint32_t block) {
  return work.program + (work.variants == 1 ? 0 : block % work.variants * work.program_words);
}

/// A barrier must follow.
template <bool Network>
RF_DEVICE void open_slots(const Work& work, uint32_t block, SlotMemory& memory) {
  open_queue<Network>(work, block, memory.queue);
  judge_offers<Network>(work, block, memory.zero_copy);
  copy_program(work.zero_copy, work.zero_copy_words, memory.zero_copy.words, 2);
  if (work.program_words <= kProgramWords) {
    copy_program(variant_of(work, block), work.program_words, memory.words, 4);
  }
}

/// On one node, a zero-copy call has one task. Each wave of each block starts with a piece of its
/// own, and further ones go to whichever wave is first, since some processors are nearer to memory
/// than others. The two ways share this loop because the movers are most of the kernel's code.
template <Serves Calls, bool Network>
RF_DEVICE void run_mover(const Call& call, SlotMemory& memory, bool zero_copy) {
  const Work& work = call.work;
  const Arithmetic arithmetic = call.arithmetic();
  // Whatever stays in a register across a piece may be spilled, and polls empty the cache that
  // would hold it.
  const auto pieces = [&]() RF_INLINE { return load_relaxed(&memory.zero_copy.pieces); };
  const auto waves = [&]() RF_INLINE { return fresh(work.blocks) * (blockDim.x / wave_size()); };
  uint32_t place = 0;
  uint32_t index = wave() * work.blocks + call.block;
  while (zero_copy ? index < pieces() : claim_piece(memory.queue, place, index)) {
    const Task& task = memory.queue.tasks[zero_copy ? 0 : place];
    // With its one task, `place` holds the next draw instead. That orders nothing.
    if (zero_copy && pieces() > waves() && lane() == 0) place = atomicAdd(&work.state->dealt, 1U);
    const Task::Head head = at_once(task.head);
    const bool premultiplies = Calls != Serves::Common && head.premultiplies;
    Piece piece = piece_of(task, head, index);
    const Entry source = at_once(piece.sources[0]);
    const Entry target = at_once(piece.targets[0]);
    if (zero_copy) {
      const uint32_t chunk = memory.zero_copy.operands()[piece.sources - task.entries].chunk;
      piece.bytes = memory.zero_copy.chunks.length(chunk, piece.offset, head.piece_bytes);
    } else if (const auto begin = static_cast<uint32_t>(piece.offset); begin < source.bytes) {
      piece.bytes = lesser(head.piece_bytes, source.bytes - begin);
    }
    if (head.action == Action::Copy || head.action == Action::Spread) {
      copy_piece(piece, source, target, head.fit, premultiplies ? &call.arithmetic() : nullptr);
    } else if (piece.bytes != 0) {
      reduce_piece<Calls, Network>(piece, head.action == Action::Finish, head.fit, premultiplies,
                                   arithmetic, call.arithmetic());
    }
    if (zero_copy) {
      index = waves() + from_lane(place, 0);
    } else {
      finish_piece(memory.queue, place);
    }
  }
  if (!zero_copy) return;
  if (index >= State::kNoMore) memory.zero_copy.cut_short = true;
  // There is one draw for each piece, and the wave that made the last brings the count back.
  if (pieces() > waves() && index == waves() + pieces() - 1 && lane() == 0) {
    atomicSub(&work.state->dealt, pieces());
  }
}

/// After open_slots and a barrier. Every thread of the block calls. With a `run`, the headers have
/// been compared.
template <Serves Calls, bool Network>
RF_DEVICE void run_slots(const Call& call, SlotMemory& memory, const Run* run) {
  const Work& work = call.work;
  const bool offers = work.zero_copy != nullptr;
  if (call.block == 0 && wave() == 0 && run == nullptr) post_offer<Network>(call, memory.zero_copy);
  const Entrance entrance =
      offers ? enter_zero_copy<Calls, Network>(call, memory.zero_copy, memory.queue.tasks[0])
             : Entrance::Staged;
  if (entrance == Entrance::Failed) return;

  const bool zero_copy = entrance == Entrance::ZeroCopy;
  const bool one_task = zero_copy && !Network;
  if (!one_task && wave() == 0) {
    const uint64_t* words =
        work.program_words <= kProgramWords ? memory.words : variant_of(work, call.block);
    if (Network && zero_copy) words = work.zero_copy;
    // Entering compares the headers of this node's ranks alone.
    Dispatcher<Calls, Network>(call, memory.queue, memory.zero_copy, run,
                               (offers && !Network) || call.block != 0 || run != nullptr)
        .run(*reinterpret_cast<const Program*>(words));
  } else if (!one_task && wave() == 1) {
    run_signaller<Network>(call, memory.queue);
  } else {
    run_mover<Calls, Network>(call, memory, one_task);
  }
  if (zero_copy) leave_zero_copy(call, memory.zero_copy);
}

}  // namespace rf::kernels
