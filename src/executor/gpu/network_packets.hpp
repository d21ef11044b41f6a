// Small messages on several nodes, in one block. Inside the node they travel as packets. Between
// nodes each is one message of the first channel, as on the slot path, so each node chooses for
// itself; wave 0 waits for those before a step, and sends them after it.
#pragma once

#include "executor/gpu/packets.hpp"

namespace rf::kernels {

struct NetworkPacketMemory {
  PacketMemory packets;
  Counts counts[kMaxLinks];
  uint32_t released[kMaxLinks];  ///< as the previous call saw it
  bool compared[kMaxLinks];      ///< that link's header
};

/// A barrier must follow.
RF_DEVICE void open_network_packets(const Work& work, NetworkPacketMemory& memory) {
  load_program(work, memory.packets);
#pragma unroll 1
  for (uint32_t link = threadIdx.x; link < work.links; link += blockDim.x) {
    memory.counts[link] = work.state->counts[0][link];
    memory.released[link] = work.state->released[link];
    memory.compared[link] = false;
  }
}

/// A link's header, and the credits that came with it. Each look into host memory takes a
/// microsecond, so these loads are started together and judged later.
struct HeaderLook {
  PeerHeader header;
  uint32_t released;
};

RF_DEVICE HeaderLook look_for_header(const Call& call, uint32_t link) {
  return {read_header(call.link(link), call.header()), call.channel<true>(link).released()};
}

/// Sets `failed` if the header doesn't match.
RF_DEVICE void judge_header(const Call& call, uint32_t link, const HeaderLook& look,
                            NetworkPacketMemory& memory, bool& failed) {
  if (!look.header.whole) return;
  if (!matches(call, link, look.header)) failed = true;
  memory.compared[link] = true;
  call.work.state->released[link] = look.released;
}

/// One wave waits until the step can run, and finds its slots. It compares the header of each peer
/// whose data it takes or whom it waits for: ranks whose calls match never deadlock, so a chain of
/// waits ends at a mismatch or at an absent rank.
RF_DEVICE bool await_step(const Call& call, const Instruction& step, NetworkPacketMemory& memory) {
  const uint32_t end = step.first + step.sources + step.targets;
#pragma unroll 1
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
    const bool has_room =
        !remote || SlotQueue<true>::has_room(counts.sent, memory.released[operand.link]);
    bool waits = linked && !(operand.is_target && has_room);
    for (Wait wait; any(waits);) {
      bool failed = false;
      if (waits) {
        const HeaderLook look =
            memory.compared[operand.link] ? HeaderLook{} : look_for_header(call, operand.link);
        const bool ready = !remote || awaited.holds();
        judge_header(call, operand.link, look, memory, failed);
        const bool compared = memory.compared[operand.link];
        waits = !ready || !(compared || operand.is_target);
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

RF_DEVICE bool all_compared(const Work& work, const NetworkPacketMemory& memory) {
  bool missing = false;
#pragma unroll 1
  for (uint32_t i = lane(); i < work.links; i += wave_size()) missing |= !memory.compared[i];
  return !any(missing);
}

/// One wave, after the movers have finished the step.
RF_DEVICE void signal_step(const Call& call, const Instruction& step, NetworkPacketMemory& memory) {
  const uint32_t end = step.first + step.sources + step.targets;
#pragma unroll 1
  for (uint32_t i = step.first + lane(); i < end; i += wave_size()) {
    const Operand operand = memory.packets.program().operands()[i];
    if (operand.place != Place::Link || !is_remote<true>(call.link(operand.link))) continue;

    Counts& counts = memory.counts[operand.link];
    if (operand.is_target) {
      fence_system();  // pairs with the proxy's pop
      call.channel<true>(operand.link).send(counts.sent++, memory.packets.stretches[i].bytes);
    } else {
      call.channel<true>(operand.link).release_loaded(counts.received++);
    }
  }
  sync_wave();
}

/// After open_network_packets and a barrier. Every thread of the block calls.
RF_DEVICE void run_network_packets(const Call& call, NetworkPacketMemory& memory) {
  const Work& work = call.work;
  const auto end = static_cast<uint32_t>(work.chunk_bytes);
  if (wave() == 0) post_headers<true>(call);
  if (work.program != nullptr)
    resolve_operands<true>(call, threadIdx.x, blockDim.x, memory.packets);
  __syncthreads();

  const Program& program = memory.packets.program();
  PacketMover mover(call, program.operands(), memory.packets.stretches);
  const uint32_t steps = work.program != nullptr ? program.steps : 0;
#pragma unroll 1
  for (uint32_t s = 0; s < steps; ++s) {
    const Instruction step = program.instructions()[s];
    const bool ready = wave() != 0 || await_step(call, step, memory);
    if (__syncthreads_or(ready ? 0 : 1) != 0) return;
    // A header shows that its rank's one block is running.
    if (s + 1 == steps && all_compared(work, memory)) call.admit_next();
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
#pragma unroll 1
  for (uint32_t i = lane(); i < work.links; i += wave_size()) {
    work.state->counts[0][i] = memory.counts[i];
  }
  await_links(call, work.links, Wait::For::Header, [&](uint32_t link, bool& failed) {
    if (!memory.compared[link])
      judge_header(call, link, look_for_header(call, link), memory, failed);
    return memory.compared[link];
  });
}

}  // namespace rf::kernels
