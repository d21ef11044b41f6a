// The packet path in a batch. Fused calls lie side by side in the packet area, and each wave takes
// one tile at a time through its call's whole program. All waves of all ranks take theirs in
// ascending order, so none waits for ever.
#pragma once

#include "executor/gpu/fused.hpp"
#include "executor/gpu/packets.hpp"

namespace rf::kernels {

union BatchPacketMemory {
  PacketMemory single;
  PacketProgram<kFusedPacketWords> waves[kThreads / 32];
};

/// One wave takes up a tile of a fused call.
RF_DEVICE PacketShare start_tile(const Call& call, uint32_t tile,
                                 PacketProgram<kFusedPacketWords>& memory) {
  const Work& work = call.work;
  sync_wave();
#pragma unroll 1
  for (uint32_t i = lane(); i < work.program_words; i += wave_size()) {
    memory.words[i] = work.program[i];
  }
  sync_wave();
  resolve_operands<false>(call, lane(), wave_size(), memory, work.packets_at);
  sync_wave();
  const uint32_t begin = (tile - work.fusion.first_tile) * Fusion::kPacketTile;
  return {&memory.program(), memory.stretches, begin + lane() * kPack,
          lesser(begin + Fusion::kPacketTile, work.fusion.chunk_bytes), Fusion::kPacketTile};
}

/// Every thread of the block calls. `members` are the Works of the `run`; without one, load_program
/// and a barrier come first. The two ways share a loop because the mover is long.
RF_DEVICE void run_batch_packets(const Call& call, BatchPacketMemory& memory, const Run* run,
                                 const Work* members) {
  const uint32_t blocks = call.work.blocks;
  PacketShare share{};
  uint32_t tile = 0;
  if (run == nullptr) {
    start_packets(call, memory.single, [&](const PacketShare& mine) RF_INLINE { share = mine; });
  } else {
    tile = next_tile(run->first_tile, call.block, blocks) + wave() * blocks;
  }
#pragma unroll 1
  for (; run == nullptr || tile < run->end_tile; tile += blocks * (blockDim.x / wave_size())) {
    const Call mine{run == nullptr ? call.work : members[run->owner_of(tile)], call.common,
                    call.number, call.block};
    if (run != nullptr) share = start_tile(mine, tile, memory.waves[wave()]);
    const bool well = share.first >= share.end || move_packets(mine, share);
    if (run == nullptr || any(!well)) return;
  }
}

}  // namespace rf::kernels
