#include "executor/gpu/fusion.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace rf {
namespace {

using kernels::Fusion;
using kernels::Work;

struct Range {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  Range() = default;
  Range(const void* at, uint64_t bytes)
      : begin(reinterpret_cast<uintptr_t>(at)), end(at != nullptr ? begin + bytes : 0) {}
  [[nodiscard]] bool meets(const Range& other) const {
    return begin < other.end && other.begin < end;
  }
};

struct Footprint {
  Range input;
  Range scalar;
  Range output;

  [[nodiscard]] bool needs(const Footprint& other) const {
    return other.output.meets(input) || other.output.meets(output) || other.output.meets(scalar);
  }
};

/// How many Works from the first on can be fused, and touch nothing that another of them writes.
size_t count_independent(std::span<const Work> works, uint32_t ranks) {
  std::array<Footprint, kernels::kBatchWorks> seen;
  size_t count = 0;
  for (; count < works.size() && works[count].fusable; ++count) {
    const Work& work = works[count];
    const Footprint mine{
        {work.input, work.signature.input_bytes(ranks)},
        {work.scalar_in_memory ? reinterpret_cast<const void*>(work.scalar) : nullptr,
         size_of(work.signature.type())},
        {work.output, work.signature.output_bytes(ranks)}};
    const auto conflicts = [&](const Footprint& other) {
      return mine.needs(other) || other.needs(mine);
    };
    if (std::any_of(seen.begin(), seen.begin() + count, conflicts)) break;
    seen.at(count) = mine;
  }
  return count;
}

/// A tile in slots costs its block a fence at each step, which is most of a short call's time.
bool suit_packets(std::span<const Work> works, uint32_t ranks, const Sizing& sizing) {
  constexpr uint32_t kMostRanks = 8;  // so that programs are short enough on all ranks or none
  constexpr uint64_t kMostMeanChunk = 12 << 10;
  uint64_t area_bytes = 0;
  uint64_t chunk_bytes = 0;
  for (const Work& work : works) {
    if (work.path != kernels::Path::Packets || work.program_words > kernels::kFusedPacketWords) {
      return false;
    }
    area_bytes += work.packet_bytes;
    chunk_bytes += work.chunk_bytes;
  }
  return ranks <= kMostRanks && area_bytes <= sizing.layout.packet_bytes &&
         chunk_bytes <= works.size() * kMostMeanChunk;
}

void turn_to_packets(std::span<Work> works) {
  uint32_t area_bytes = 0;
  for (Work& work : works) {
    work.fusion.chunk_bytes = static_cast<uint32_t>(work.chunk_bytes);
    work.fusion.tile_units = 0;
    work.packets_at = std::exchange(area_bytes, area_bytes + work.packet_bytes);
  }
}

bool share_a_run(const Work& a, const Work& b) {
  const bool reduce = reduces(a.signature.collective());
  return (a.fusion.as_packets() || a.fusion.program == b.fusion.program) &&
         reduce == reduces(b.signature.collective()) &&
         (!reduce ||
          (a.signature.type() == b.signature.type() && a.signature.op() == b.signature.op() &&
           a.scalar == b.scalar && a.scalar_in_memory == b.scalar_in_memory));
}

/// SplitMix64's finalizer.
uint64_t mix(uint64_t key, uint64_t word) {
  key += word + 0x9e3779b97f4a7c15;
  key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
  key = (key ^ key >> 27) * 0x94d049bb133111eb;
  return key ^ key >> 31;
}

/// Returns the key. All else follows from what that covers, so it is the same on ranks that agree.
uint64_t deal_tiles(std::span<Work> works, uint32_t ranks, const Sizing& sizing) {
  uint64_t chunk_bytes = 0;
  uint64_t buffer_bytes = 0;
  for (const Work& work : works) {
    chunk_bytes += work.fusion.chunk_bytes;
    buffer_bytes += std::max(work.signature.input_bytes(ranks), work.signature.output_bytes(ranks));
  }
  const uint64_t even =
      std::max(ceil_div<uint64_t>(chunk_bytes, sizing.layout.channels), kLeastTile);
  uint32_t tiles = 0;
  uint64_t key = works[0].fusion.as_packets() ? 1 : 0;
  uint32_t dealt = 0;  // a bit for each Work
  for (size_t first = 0; first < works.size(); ++first) {
    if ((dealt >> first & 1) != 0) continue;
    for (size_t i = first; i < works.size(); ++i) {
      Work& work = works[i];
      if (!share_a_run(works[first], work)) continue;
      dealt |= 1U << i;
      works[first].fusion.run = static_cast<uint8_t>(i - first + 1);
      Fusion& fusion = work.fusion;
      fusion.tile_units = static_cast<uint16_t>(
          std::min<uint64_t>(fusion.tile_units, ceil_div<uint64_t>(even, Fusion::kTileUnit)));
      fusion.first_tile = tiles;
      tiles += ceil_div(fusion.chunk_bytes, fusion.tile_bytes());
      if (buffer_bytes >= sizing.streaming_bytes) work.keep = sizing.streaming_keep;
      key = mix(mix(key, work.signature.count), work.signature.kind << 16 | first << 8 | i);
    }
  }
  for (Work& work : works)
    work.fusion.blocks = static_cast<uint8_t>(std::min(tiles, sizing.layout.channels));
  works[0].fusion.calls = static_cast<uint8_t>(works.size());
  return std::max<uint64_t>(key & kUntagged, 1);  // 0 is what a single call posts
}

}  // namespace

uint32_t fuse(kernels::Batch& batch, uint32_t first, uint32_t end, uint32_t ranks,
              const Sizing& sizing) {
  uint32_t blocks = 0;
  while (first < end) {
    const std::span rest(batch.works + first, end - first);
    const size_t count = count_independent(rest, ranks);
    if (count > 1) {
      if (suit_packets(rest.first(count), ranks, sizing)) turn_to_packets(rest.first(count));
      batch.keys[first / 2] = deal_tiles(rest.first(count), ranks, sizing);
      blocks = std::max<uint32_t>(blocks, rest[0].fusion.blocks);
    }
    first += std::max<size_t>(count, 1);
  }
  return blocks;
}

}  // namespace rf
