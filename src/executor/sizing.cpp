#include "executor/sizing.hpp"

#include <algorithm>
#include <bit>

#include "transport/network/pool.hpp"

namespace rf {
namespace {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = kKiB * kKiB;

// With the little else that a rank holds, these stay under 100 MiB on up to 8 ranks a node.
constexpr uint64_t kSlotBudget = 36 * kMiB;
constexpr uint64_t kPairBudget = 32 * kMiB;
constexpr uint64_t kPacketBudget = 16 * kMiB;
/// What all blocks on a GPU send in one step. Four times this stays in an H100's cache.
constexpr uint64_t kStepBytesPerGpu = 7 * kMiB;
/// Past this, the fences of slots cost less than the packets' extra trips and stores.
constexpr uint64_t kPacketBytesPerBlock = 64 * kKiB;

static_assert(kMaxBlocks <= InboxLayout::kMostChannels);

uint32_t choose_channels(const Placement& placement, const Census& census, const Tuning& tuning) {
  if (!census.any_gpu) return census.streams;
  if (tuning.blocks) return std::min<uint32_t>(*tuning.blocks, census.blocks);
  if (census.blocks_given) return census.blocks;
  // Links between GPUs are filled by fewer blocks than the memory of one is, unless it has as many
  // narrow processors as an MI300. Two thirds of those stay free for the program's own kernels.
  int wanted = census.one_gpu || census.processors >= 3 * kMaxBlocks ? kMaxBlocks : 32;
  if (placement.nodes.size() > 1) wanted = census.rdma ? 16 : 8;
  if (census.any_cpu) wanted = 4;
  return std::min(wanted, static_cast<int>(std::bit_floor(unsigned(census.blocks))));
}

/// Together a mapped connection's hold kBufferedBytes, and a GPU's more where peers are few: its
/// blocks need long moves to make up for their fences.
void size_pair_queues(uint64_t peers, const Census& census, const Settings& settings,
                      InboxLayout& layout) {
  uint64_t bytes = kBufferedBytes;
  if (!census.any_cpu) {
    bytes = std::max(bytes, std::min({std::bit_floor(kPairBudget / peers), 16 * kMiB,
                                      layout.pair_queues * kMiB}));
  }
  bytes = settings.knob("pair_bytes", bytes);
  layout.pair_slots = census.any_gpu ? kGpuPairSlots : 64;
  const uint64_t each = ceil_div<uint64_t>(bytes, uint64_t{layout.pair_queues} * layout.pair_slots);
  layout.pair_slot_bytes = settings.knob("slot_bytes", round_up<uint64_t>(each, 256));
}

}  // namespace

Sizing choose_sizing(const Placement& placement, const Census& census, const Settings& settings,
                     const Tuning& tuning) {
  uint64_t peers = 1;
  for (const Placement::Node& node : placement.nodes) {
    peers = std::max<uint64_t>(peers, node.ranks.size() - 1);
  }
  const bool one_node = placement.nodes.size() == 1;

  Sizing sizing;
  InboxLayout& layout = sizing.layout;
  layout.start = settings.knob("start", 0);
  layout.channels = choose_channels(placement, census, tuning);
  if (!census.any_gpu) layout.channels = settings.knob("channels", layout.channels);
  layout.pair_queues = std::min(layout.channels, one_node ? kMaxPairQueues : kMaxNetworkPairQueues);

  const uint64_t slots = uint64_t{layout.queues()} * kSlotsPerLink;
  uint64_t affordable = kSlotBudget / (peers * layout.channels * kSlotsPerLink);
  uint64_t largest = 64 * kKiB;
  if (!one_node) {
    const uint64_t remote = std::min<uint64_t>(placement.ranks - 1, ConnectionPool::kMaxNeighbours);
    affordable = std::min(affordable, ConnectionPool::kNeighbourBytes / (remote * 2 * slots));
    // Over TCP each message costs system calls at both ends. Over RDMA, shorter ones spread more
    // evenly over the adapters.
    if (!census.any_gpu) largest = census.rdma ? 128 * kKiB : kMiB;
    if (census.any_gpu && !census.rdma) largest = 256 * kKiB;
    sizing.least_tile = settings.knob("least_tile", 32 * kKiB);
  }
  layout.slot_bytes = settings.knob(
      "slot_bytes", std::clamp(affordable / (2 * kKiB) * (2 * kKiB), 2 * kKiB, largest));
  size_pair_queues(peers, census, settings, layout);
  const uint64_t blocks = uint64_t{layout.channels} * (census.one_gpu ? placement.ranks : 1);
  sizing.step_bytes = tuning.step_bytes.value_or(
      settings.knob("step_bytes", census.any_gpu ? kStepBytesPerGpu / blocks : 128 * kKiB));

  if (!census.any_cpu && settings.peer_mapping) {
    layout.packet_bytes =
        static_cast<uint32_t>(std::min(std::bit_floor(kPacketBudget / (2 * peers)), 2 * kMiB));
    sizing.packet_limit = tuning.packet_limit.value_or(
        settings.knob("packet_limit", kPacketBytesPerBlock * layout.channels));
  }
  sizing.streaming_bytes = settings.knob("streaming_bytes", 4 * kMiB);
  sizing.streaming_keep = static_cast<uint8_t>(settings.knob("keep", 0b00'01'01));
  if (census.any_gpu)
    sizing.stage_blocks = census.blocks_given ? census.blocks : 8 * census.processors;
  return sizing;
}

}  // namespace rf
