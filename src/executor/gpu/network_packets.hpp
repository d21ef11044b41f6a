// Small messages on several nodes, in one block. Inside the node they travel as packets. Between
// nodes each is one message of the first channel, as on the slot path, so each node chooses for
// itself; wave 0 waits for those before a step, and sends them after it.
#pragma once

#include "executor/gpu/packets.hpp"

namespace rf::kernels {

struct NetworkPacketMemory {
  PacketMemory packets;
  Counts counts[kMaxLinks];
  bool compared[kMaxLinks];  ///< that link's header
};

/// A barrier must follow.
RF_DEVICE void open_network_packets(const Work& work, NetworkPacketMemory& memory) {
  load_program(work, memory.packets);
  if (threadIdx.x < work.links) {
    memory.counts[threadIdx.x] = work.state->counts[0][threadIdx.x];
    memory.compared[threadIdx.x] = false;
  }
}

/// Returns whether the link's header has come. Sets `failed` if it doesn't match.
RF_DEVICE bool compare_header(const Call& call, uint32_t link, NetworkPacketMemory& memory,
                              bool& failed) {
  if (memory.compared[link]) return true;
  const PeerHeader header = read_header(call.link(link), call.header());
  if (header.whole && !matches(call, link, header)) failed = true;
  if (header.whole) memory.compared[link] = true;
  return header.whole;
}

/// One wave waits until the step can run, and finds its slots. It compares the header of each peer
/// whose data it takes or whom it waits for: ranks whose calls match never deadlock, so a chain of
/// waits ends at a mismatch or at an absent rank.
RF_DEVICE bool await_step(const Call& call, const Instruction& step, NetworkPacketMemory& memory) {
  const uint32_t end = step.first + step.sources + step.targets;
  for (uint32_t base = step.first; base < end; base += wave_size()) {
    const uint32_t i = base + lane();
    const Operand operand = memory.packets.program().operands()[lesser(i, end - 1)];
    const bool linked = i < end && operand.place == Place::Link;
    const SlotQueue<true> slots = call.channel<true>(operand.link);
    const Counts counts = memory.counts[operand.link];
    const bool remote = linked && is_remote<true>(call.link(operand.link));
    const Condition awaited =
        operand.is_target ? slots.room_for(counts.sent) : slots.arrival_of(counts.received);
    if (remote) {
      memory.packets.stretches[i].at =
          operand.is_target ? slots.outgoing(counts.sent) : slots.incoming(counts.received);
    }
    bool waits = linked;
    for (Wait wait; any(waits);) {
      bool failed = false;
      if (waits) {
        const bool ready = !remote || awaited.holds();
        const bool compared =
            (ready && operand.is_target) || compare_header(call, operand.link, memory, failed);
        waits = !ready || !compared;
        if (waits && !failed) {
          failed = wait.gives_up(call, call.link(operand.link).peer,
                                 compared ? Wait::For::Data : Wait::For::Header);
        }
      }
      if (any(failed)) return false;
    }
  }
  acquire_polled();  // pairs with the proxy's signals
  return true;
}

/// One wave, after the movers have finished the step.
RF_DEVICE void signal_step(const Call& call, const Instruction& step, NetworkPacketMemory& memory) {
  const uint32_t end = step.first + step.sources + step.targets;
  for (uint32_t i = step.first + lane(); i < end; i += wave_size()) {
    const Operand operand = memory.packets.program().operands()[i];
    if (operand.place != Place::Link || !is_remote<true>(call.link(operand.link))) continue;
    fence_system();  // pairs with the proxy's pop
    Counts& counts = memory.counts[operand.link];
    if (operand.is_target) {
      call.channel<true>(operand.link).send(counts.sent++, memory.packets.stretches[i].bytes);
    } else {
      call.channel<true>(operand.link).release(counts.received++);
    }
  }
  sync_wave();
}

/// After open_network_packets and a barrier. Every thread of the block calls.
RF_DEVICE void run_network_packets(const Call& call, NetworkPacketMemory& memory) {
  const Work& work = call.work;
  const auto end = static_cast<uint32_t>(work.chunk_bytes);
  if (wave() == 0) post_headers<true>(call);
  if (work.program != nullptr) resolve_operands<true>(call, threadIdx.x, memory.packets);
  __syncthreads();

  const Program& program = memory.packets.program();
  PacketMover mover(call, program.operands(), memory.packets.stretches);
  const uint32_t steps = work.program != nullptr ? program.steps : 0;
#pragma unroll 1
  for (uint32_t s = 0; s < steps; ++s) {
    const Instruction step = program.instructions()[s];
    const bool ready = wave() != 0 || await_step(call, step, memory);
    if (__syncthreads_or(ready ? 0 : 1) != 0) return;
    bool moved = true;
#pragma unroll 1
    for (uint32_t at = threadIdx.x * kPack; at < end && moved; at += blockDim.x * kPack) {
      moved = mover.run(step, at);
    }
    fence_block();  // with the barrier, pairs with the fence in signal_step
    if (__syncthreads_or(moved ? 0 : 1) != 0) return;
    if (wave() == 0) signal_step(call, step, memory);
  }
  if (wave() != 0) return;
  for (uint32_t i = lane(); i < work.links; i += wave_size()) {
    work.state->counts[0][i] = memory.counts[i];
  }
  await_links(call, work.links, Wait::For::Header, [&](uint32_t link, bool& failed) {
    return compare_header(call, link, memory, failed);
  });
}

}  // namespace rf::kernels
