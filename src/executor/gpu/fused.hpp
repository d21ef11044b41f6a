// Calls of a group that run as one: see fusion.hpp, which finds them.
#pragma once

#include "executor/gpu/call.hpp"

namespace rf::kernels {

/// The buffers of a call, as the slot path cuts them.
struct CallBuffers {
  const std::byte* input;
  std::byte* output;
  Chunks chunks;
};

/// The fused calls, and the tiles of one run among them. Those go through the pipeline like the
/// tiles of a single call.
struct Run {
  struct Member {
    CallBuffers buffers;
    uint32_t first_tile;
    uint32_t tiles;
  };
  uint32_t first_tile;
  uint32_t end_tile;
  uint32_t last_leader;         ///< the Work that starts the last run
  Member members[kBatchWorks];  ///< with no tiles past the last

  /// One wave finds the member that has a tile.
  [[nodiscard]] RF_DEVICE uint32_t owner_of(uint32_t tile) const {
    const Member& mine = members[lane() % kBatchWorks];
    return first_lane(ballot(tile - mine.first_tile < mine.tiles));
  }
};

/// The first tile from `first` on that belongs to a channel.
RF_DEVICE uint32_t next_tile(uint32_t first, uint32_t channel, uint32_t channels) {
  return first + (channel + channels - first % channels) % channels;
}

/// Whether every rank has the same calls to fuse. Every thread of the block calls. All blocks of
/// all ranks get the same answer: if the keys differ, each rank finds one that isn't its own, also
/// after a peer has posted its header again with none.
RF_DEVICE bool all_fuse(const Call& call, uint64_t key) {
  bool differs = false;
  if (wave() == 0) {
    if (blockIdx.x == 0) post_headers<false>(call, {locator::kStaged, key});
    await_links(call, call.work.links, Wait::For::Header, [&](uint32_t link, bool& failed) {
      const PeerHeader header = read_header(call.link(link), call.header());
      if (!header.whole) return false;
      if (!matches(call, link, header)) failed = true;
      differs |= header.offer.first != locator::kStaged || header.offer.second != key;
      return true;
    });
  }
  return __syncthreads_or(differs ? 1 : 0) == 0;
}

/// Turns the first Work of a run into that of the whole run.
RF_DEVICE void stand_for_run(Work& work) {
  work.blocks = work.fusion.blocks;
  if (work.fusion.as_packets()) return;
  work.path = Path::Slots;
  work.program = work.fusion.program;
  work.program_words = work.fusion.program_words;
  work.variants = work.fusion.variants;
  work.tile_bytes = work.fusion.tile_bytes();
  work.serial = false;
}

RF_DEVICE Run::Member member_of(const Work& work) {
  return {{work.input, work.output, Chunks::of(work.signature, work.fusion.chunk_bytes)},
          work.fusion.first_tile,
          ceil_div(work.fusion.chunk_bytes, work.fusion.tile_bytes())};
}

}  // namespace rf::kernels
