// The memory of a link. Each end has an inbox that the other end writes and it alone reads, so a
// rank only ever polls its own memory. The layout is the same on every device and transport.
#pragma once

#include <cstddef>
#include <cstdint>

#include "schedule/step.hpp"

namespace rf {

/// A short header. Each word has the low 16 bits of the header's number on top of 48 bits of
/// content, so a header is whole once all four tags match, with no fence and in any order of
/// arrival.
struct alignas(64) CallHeader {
  static constexpr int kWords = 4;
  static constexpr int kTagShift = 48;
  uint64_t word[kWords];  // NOLINT(modernize-avoid-c-arrays): kernels read it
};

/// Headers of each kind are numbered without gaps, and use two places in turn. A rank posts number
/// n + 2 only after the peer's answer to n + 1, so a header is never overwritten unread.
enum class HeaderKind : uint8_t { Call, Send, Recv };
inline constexpr uint32_t kHeaderKinds = 3;

/// What the peer says about one queue of kSlotsPerLink slots. Counts wrap; message m uses slot
/// m % kSlotsPerLink.
struct alignas(64) Flags {
  uint32_t filled;    ///< messages that it has put in this inbox; released after their bytes
  uint32_t drained;   ///< messages of this rank that it is done with
  uint64_t presence;  ///< where it stands in a call that uses buffers zero-copy
  /// The length of the message in each slot. Written, before `filled`, only on network links.
  uint32_t bytes[kSlotsPerLink];  // NOLINT(modernize-avoid-c-arrays): kernels write it
};

/// Flags::presence. A rank that offers its buffers zero-copy says Entered before it looks at its
/// peers', and Done once it no longer touches them. One that fails says Quit for good, and then
/// waits for the peers that have Entered. Both store and then load, so one of them sees the other.
namespace presence {

RF_SHARED constexpr uint64_t entered(uint64_t call) { return call << 2 | 1; }
RF_SHARED constexpr uint64_t done(uint64_t call) { return call << 2 | 2; }
inline constexpr uint64_t kQuit = 3;

RF_SHARED constexpr bool reached(uint64_t seen, uint64_t wanted) {
  return seen != kQuit && static_cast<int64_t>(seen - wanted) >= 0;
}

}  // namespace presence

/// Queues [0, pair_queues) carry sends and receives; then each channel of the collectives has one.
struct InboxLayout {
  uint32_t pair_queues = 0;
  uint32_t channels = 0;
  uint32_t slot_bytes = 0;    ///< a multiple of 256
  uint32_t packet_bytes = 0;  ///< in each of the two packet areas; 0 if packets aren't used
  /// Headers and messages are numbered from start + 1 and start. Tests start near the wrap-around.
  uint64_t start = 0;

  static constexpr size_t kPacket = 16;
  /// Fills an empty packet. As fp32 or fp64 it is a NaN that no arithmetic makes.
  static constexpr uint64_t kNotArrived = 0xfff7a5c3fff7a5c3;
  static constexpr size_t kFlagsAt = 512;
  /// Inboxes start at multiples of this, which no page size exceeds.
  static constexpr size_t kAlignment = 65536;

  [[nodiscard]] RF_SHARED static size_t header_at(HeaderKind kind, uint64_t number) {
    return (static_cast<size_t>(kind) * 2 + (number & 1)) * sizeof(CallHeader);
  }
  [[nodiscard]] RF_SHARED uint32_t queues() const { return pair_queues + channels; }
  [[nodiscard]] RF_SHARED static size_t flags_at(uint32_t queue) {
    return kFlagsAt + queue * sizeof(Flags);
  }
  [[nodiscard]] RF_SHARED size_t slot_at(uint32_t queue, uint32_t message) const {
    return round_up<size_t>(flags_at(queues()), 4096) +
           size_t{queue * kSlotsPerLink + message % kSlotsPerLink} * slot_bytes;
  }
  [[nodiscard]] RF_SHARED size_t packets_at(uint64_t call) const {
    return slot_at(queues(), 0) + (call & 1) * packet_bytes;
  }
  /// One byte for each packet of both areas: see executor/gpu/packets.hpp.
  [[nodiscard]] RF_SHARED size_t escapes_at() const {
    return packets_at(0) + size_t{2} * packet_bytes;
  }
  [[nodiscard]] RF_SHARED size_t bytes() const {
    return round_up(escapes_at() + size_t{2} * packet_bytes / kPacket, kAlignment);
  }
  /// The front of an inbox, which is all that a link for sends and receives alone has.
  [[nodiscard]] RF_SHARED size_t pair_bytes() const { return slot_at(pair_queues, 0); }
};

/// A link as the rank's device sees it.
struct LinkEnds {
  std::byte* in;    ///< this rank's inbox
  std::byte* out;   ///< the peer's inbox, or the copy of it that the network mirrors
  uint32_t* flush;  ///< see gpu::flush_register
  int32_t peer;
  uint32_t network;  ///< 1 if the network mirrors it
};

}  // namespace rf
