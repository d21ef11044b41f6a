// What the host hands to kernels, and what they keep in device memory between calls.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels read these
#include <cstdint>

#include "executor/pair_transfer.hpp"
#include "executor/program.hpp"
#include "executor/status.hpp"

namespace rf::kernels {

inline constexpr uint32_t kBlocks = 64;  ///< the most that one rank's call uses

/// A block's first threads steer, as one wave of 64 or two of 32. The rest move data.
inline constexpr uint32_t kSteeringThreads = 64;
/// The longest program that a block keeps in shared memory, as the packet path must.
inline constexpr uint32_t kProgramWords = 768;
/// On one node, a zero-copy program is one step.
inline constexpr uint32_t kZeroCopyWords =
    (sizeof(Program) + sizeof(Instruction) + size_t{2} * kMaxStepRefs * sizeof(Operand)) / 8;
static_assert(kZeroCopyWords <= UINT8_MAX);
inline constexpr uint32_t kBatchWorks = 32;
/// The longest program of a call that is fused as packets, where each wave keeps one.
inline constexpr uint32_t kFusedPacketWords = 80;

/// What a block copies into shared memory when a call starts.
struct Context {
  static constexpr uint32_t kClosed = ringfence::detail::kClosed;

  uint32_t failed;       ///< for good: later calls move nothing, so that peers get no stale data
  uint32_t works_ended;  ///< see RequestQueue::ended

  Status* status;
  const Window* windows;  ///< kMaxWindows for each local link; null among ranks of one process
  uint64_t timeout_ticks;
  uint64_t ticks_per_ms;
  Port port;
  uint32_t packets_at[2];  ///< the layout's, by the parity of a call's number
  int32_t rank;
  uint32_t ranks;
  Connection links[kMaxLinks];
};

/// Every launch updates all kBlocks of these, so a block reads only its own and needs no atomic.
struct alignas(16) BlockState {
  uint64_t calls;    ///< call headers so far, from layout.start
  uint64_t works;    ///< Works so far
  uint64_t arrived;  ///< the Work whose end this block has reached, inside a batch
  uint64_t fused;    ///< collectives so far that had no header of their own, less headers
                     ///< that were no call: see Stage::header_follows
  uint32_t over;     ///< counted Works that are over. After a failure they may end in any order.
};

/// Messages so far.
struct Counts {
  uint32_t sent;
  uint32_t received;
};

struct State {
  Context context;
  BlockState blocks[kBlocks];
  Counts counts[kBlocks][kMaxLinks];
  alignas(128) uint32_t dealt;  ///< pieces of a zero-copy call; 0 between calls
  /// Whether the latest call that could offer its buffers did. See post_offer.
  alignas(128) uint64_t offer;
  uint32_t zero_copy_calls;
  uint32_t fused_calls;
  alignas(128) Tickets tickets;
  uint32_t released[kMaxLinks];  ///< as last seen in the first channel: see SlotQueue::released
  uint32_t blocks_ended;         ///< of a launch with the network; 0 between launches
  uint32_t stage_blocks_ended;   ///< the same, of a stage
  alignas(128) uint32_t own_windows[kMaxWindows];  ///< see Port::windows
  // See Operand::is_shared.
  std::byte* own_outbox;
  std::byte* peer_outboxes[kMaxNodeRanks];
  Counts shared[kBlocks][kMaxNodeRanks];

  /// A failure adds this to `dealt`. Peers wait for a failed rank only as long as all its blocks
  /// together need, so those that have entered must not take on the work of those that never will.
  static constexpr uint32_t kNoMore = 1U << 31;
};

/// PairCounts follow the State: for each rank, those of its pair queues' sends and then receives.
RF_SHARED size_t pair_counts_before(uint32_t pair_queues, uint32_t rank, bool sends) {
  return (size_t{2} * rank + (sends ? 0 : 1)) * pair_queues;
}

enum class Path : uint8_t { Packets, Slots, SendRecv };

/// What a call offers for zero-copy.
struct Offered {
  uint64_t locators[2];
  union {
    uint64_t chunk_bytes;  ///< on one node
    uint64_t remote;       ///< on several: see Job::remote_offer
  };
};

/// How a call runs if it is fused with those next to it: see fusion.hpp.
struct Fusion {
  static constexpr uint32_t kTileUnit = 256;
  static constexpr uint32_t kPacketTile = 32 * InboxLayout::kPacket;  ///< one wave takes it

  const uint64_t* program;  ///< staged, and never eager, so that short and long calls share it
  uint32_t chunk_bytes;
  uint32_t first_tile;  ///< tiles are numbered through the fused calls
  uint16_t tile_units;  ///< 0 if the calls travel as packets, each with its own program
  uint16_t program_words;
  uint8_t variants;
  uint8_t blocks;
  uint8_t calls;  ///< in the first: how many are fused
  /// Calls with one arithmetic, and in slots one program, make a run, whose tiles are consecutive.
  /// In its first: 1 more than how many calls later its last comes. 0 in the others.
  uint8_t run;

  [[nodiscard]] RF_SHARED bool as_packets() const { return tile_units == 0; }
  [[nodiscard]] RF_SHARED uint32_t tile_bytes() const {
    return as_packets() ? kPacketTile : tile_units * kTileUnit;
  }
};

/// One call of one rank.
struct Work {
  State* state;
  const std::byte* input;
  std::byte* output;
  const uint64_t* program;    ///< its variants, program_words apart; a List for SendRecv
  const uint64_t* zero_copy;  ///< the program to run if every rank offers its buffers, or null
  Signature signature;
  uint64_t scalar;  ///< PreMulSum: the element, or its address
  uint64_t chunk_bytes;
  union {
    Offered offered;
    Fusion fusion;  ///< if `fusable`
  };
  union {
    uint32_t tile_bytes;    ///< Slots
    uint32_t packet_bytes;  ///< Packets: how much of a peer's area it takes
    uint32_t packets_at;    ///< once fused as packets: where that starts
  };

  uint32_t program_words;  ///< for SendRecv, the number of peer queues
  uint8_t zero_copy_words;
  uint8_t links;
  uint8_t local_links;  ///< which come first
  uint8_t blocks;
  uint8_t variants;  ///< for SendRecv, the layout's pair queues
  Path path;
  bool counted;      ///< in BlockState::over; a graph's Works aren't, since events order them
  bool overlaps;     ///< see gpu::can_overlap
  bool network;      ///< it takes a kernel that has the network
  bool sends_first;  ///< see Routine::sends_first
  bool lends;        ///< the network may use its buffers
  bool scalar_in_memory;
  bool common;  ///< it reduces nothing, or see Reduction::common
  bool fusable;
  bool serial;   ///< see Job::serial
  uint8_t keep;  ///< a device::Keep in bits 0, 2 and 4: for send buffers, receive buffers and slots
};

/// Row y of the grid runs Works [row_starts[y], row_starts[y + 1]) in order, for one rank.
struct Batch {
  const Work* listed;  ///< in place of `works`, if there are more. None of them is fused.
  uint16_t row_starts[kBatchWorks + 1];
  uint64_t keys[kBatchWorks / 2];  ///< of the fused calls that start at Work 2i or 2i + 1
  Work works[kBatchWorks];
};
static_assert(sizeof(Batch) <= 4096, "the limit on a kernel's arguments");

/// Lies in pinned memory, and its items follow it: Works, or else transfers, of which the first
/// start the peer queues.
struct List {
  uint32_t finished[kMaxPairQueues];  ///< each reader sets its own when it has read its last
  alignas(8) uint32_t items;
};

/// A send/receive whose transfers come with the launch, which spares it a trip to host memory.
struct ShortSendRecv {
  static constexpr uint32_t kTransfers = 16;
  Work work;
  bool compares;      ///< a collective with no program comes first, and `work` has its signature
  uint32_t expected;  ///< how many of the two Works the proxy was told of
  PairTransfer transfers[kTransfers];
};

/// What the argument of a Stage's kernel starts with.
struct StageFrame {
  static constexpr uint32_t kSpoils = 2;
  struct Spoil {
    std::byte* at;
    uint64_t bytes;
    uint8_t byte;
  };

  Work work;  ///< it has no program
  Spoil spoils[kSpoils];
  bool header_follows;
};

/// Waits until that many counted Works are over.
struct Gate {
  State* state;
  uint32_t works;
};

/// Fails a receiver if the sender had failed, since it may then have got bytes that the failed call
/// should have replaced.
struct Relay {
  const State* sender;
  State* receiver;
  Signature receive;
};

// The kernels, as gpu::Kernel. Each takes the struct named; null in a build without them.
const void* packet_kernel(bool network);     // Work
const void* slot_kernel(bool common);        // Work
const void* send_recv_kernel(bool network);  // ShortSendRecv
const void* batch_kernel();                  // Batch
const void* network_batch_kernel();          // Batch
const void* gate_kernel();                   // Gate
const void* relay_kernel();                  // Relay

}  // namespace rf::kernels
// NOLINTEND(modernize-avoid-c-arrays)
