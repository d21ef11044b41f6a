// The memory of a link. Each end has an inbox that the other end writes and it alone reads, so a
// rank only ever polls its own memory. The layout is the same on every device and transport.
#pragma once

#include <ringfence/device/handle.h>

#include <cstddef>
#include <cstdint>

#include "schedule/step.hpp"

namespace rf {

inline constexpr int kTagShift = 48;
inline constexpr uint64_t kUntagged = (uint64_t{1} << kTagShift) - 1;

/// A word with the low 16 bits of a number on top of 48 bits of content. A record of such words is
/// whole once all its tags match, with no fence and in any order of arrival.
RF_SHARED constexpr uint64_t tagged(uint64_t content, uint64_t number) {
  return (content & kUntagged) | number << kTagShift;
}

RF_SHARED constexpr bool has_tag(uint64_t word, uint64_t number) {
  return (word & ~kUntagged) == tagged(0, number);
}

/// What a rank says of one call, tagged with the header's number: see executor/call_header.hpp.
struct alignas(64) CallHeader {
  static constexpr int kWords = 4;
  uint64_t word[kWords];  // NOLINT(modernize-avoid-c-arrays): kernels read it
};

/// Headers of each kind are numbered without gaps, and use two places in turn. A rank posts number
/// n + 2 only after the peer's answer to n + 1, so a header is never overwritten unread. Each pair
/// queue numbers its own. Sends may run ahead of their receives, so the first queue's have more.
enum class HeaderKind : uint8_t { Call, Send, Recv };

/// For puts, signals and experts.
inline constexpr uint32_t kMaxOneSidedRanks = 1024;
inline constexpr uint32_t kSendHeaders = 16;
inline constexpr uint32_t kMaxPairQueues = 32;
/// In a pair queue of a mapped connection, where any rank is a GPU.
inline constexpr uint32_t kGpuPairSlots = 16;
/// On several nodes. On a mapped connection only the first queue has headers.
inline constexpr uint32_t kMaxNetworkPairQueues = 8;
/// What a rank can send to a peer before that receives: on its node, and elsewhere.
inline constexpr uint32_t kBufferedBytes = 4 << 20;
inline constexpr uint32_t kBufferedNetworkBytes = 256 << 10;

/// The counters of one queue of slots. They wrap.
struct alignas(64) Flags {
  uint32_t filled;    ///< messages that the peer has put in this inbox; released after their bytes
  uint32_t drained;   ///< messages of this rank that the peer is done with
  uint64_t presence;  ///< where the peer stands in a zero-copy call

  // Only on a network connection.
  uint32_t flushed;     ///< messages of this rank whose source may be used again
  uint32_t slot_bytes;  ///< in queue 0: see Connection::slot_bytes
  uint32_t tested;      ///< the peer has put its test pattern in the slots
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
/// An inbox is a control block of headers, flags and counters, the channels' slots, the pair
/// queues', and two packet areas. A network connection keeps its slots apart: kSlotsPerLink for
/// every queue, in order.
struct InboxLayout {
  uint32_t pair_queues = 0;
  uint32_t channels = 0;
  uint32_t slot_bytes = 0;    ///< a multiple of 256
  uint32_t packet_bytes = 0;  ///< in each of the two packet areas; 0 if packets aren't used
  /// Headers and flags count from here. Tests start near the wrap-around.
  uint64_t start = 0;
  // Of a pair queue on a mapped connection.
  uint32_t pair_slots = kSlotsPerLink;  ///< a power of two
  uint32_t pair_slot_bytes = 0;

  static constexpr size_t kPacket = 16;
  /// Fills an empty packet. As fp32 or fp64 it is a NaN that no arithmetic makes.
  static constexpr uint64_t kNotArrived = 0xfff7a5c3fff7a5c3;
  static constexpr uint32_t kHeaders = 2 * (1 + 2 * kMaxNetworkPairQueues) + kSendHeaders;
  static constexpr uint32_t kFlagsAt = kHeaders * sizeof(CallHeader);
  static constexpr uint32_t kMostChannels = 64;
  /// Those of signals and barriers, which start at zero. A network connection has none where the
  /// ranks are more than kMaxOneSidedRanks.
  static constexpr uint32_t kCountersAt =
      kFlagsAt + (kMaxPairQueues + kMostChannels) * sizeof(Flags);
  static constexpr uint32_t kCounterBytes =
      ringfence::detail::kCounters * sizeof(ringfence::detail::Counter);
  static constexpr uint32_t kControlBytes = kCountersAt + kCounterBytes;
  /// Inboxes start at multiples of this, which no page size exceeds.
  static constexpr size_t kAlignment = 65536;

  [[nodiscard]] RF_SHARED static uint32_t header_at(HeaderKind kind, uint32_t queue,
                                                    uint64_t number) {
    if (kind == HeaderKind::Send && queue == 0) {
      return (kHeaders - kSendHeaders + number % kSendHeaders) * sizeof(CallHeader);
    }
    const uint32_t pair = kind == HeaderKind::Call ? 0 : 2 * queue + static_cast<uint32_t>(kind);
    return (2 * pair + (number & 1)) * sizeof(CallHeader);
  }
  [[nodiscard]] RF_SHARED uint32_t queues() const { return pair_queues + channels; }
  [[nodiscard]] RF_SHARED static uint32_t flags_at(uint32_t queue) {
    return kFlagsAt + queue * sizeof(Flags);
  }
  [[nodiscard]] RF_SHARED static size_t slots_at() { return round_up<size_t>(kControlBytes, 4096); }
  /// Of all channels. An outbox is as long: see Operand::is_shared.
  [[nodiscard]] RF_SHARED size_t channel_bytes() const {
    return size_t{channels} * kSlotsPerLink * slot_bytes;
  }
  /// Where a channel's message lies among those.
  [[nodiscard]] RF_SHARED size_t channel_slot(uint32_t channel, uint32_t message) const {
    return size_t{channel * kSlotsPerLink + message % kSlotsPerLink} * slot_bytes;
  }
  [[nodiscard]] RF_SHARED size_t packets_at(uint64_t call) const {
    return slots_at() + channel_bytes() + size_t{pair_queues} * pair_slots * pair_slot_bytes +
           (call & 1) * packet_bytes;
  }
  /// One byte for each packet of both areas: see executor/gpu/packets.hpp.
  [[nodiscard]] RF_SHARED size_t escapes_at() const {
    return packets_at(0) + size_t{2} * packet_bytes;
  }
  [[nodiscard]] RF_SHARED size_t bytes() const {
    return round_up(escapes_at() + size_t{2} * packet_bytes / kPacket, kAlignment);
  }
};

RF_SHARED Flags* flags_in(std::byte* inbox, uint32_t queue) {
  return reinterpret_cast<Flags*>(inbox + InboxLayout::flags_at(queue));
}

/// Writes the first state of the headers and flags, in a zeroed control block in host memory.
inline void initialize_inbox(std::byte* inbox, const InboxLayout& layout) {
  for (uint32_t i = 0; i < InboxLayout::kHeaders; ++i) {
    for (uint64_t& word : reinterpret_cast<CallHeader*>(inbox)[i].word) {
      word = tagged(0, layout.start);
    }
  }
  for (uint32_t queue = 0; queue < layout.queues(); ++queue) {
    Flags& flags = *flags_in(inbox, queue);
    flags.filled = flags.drained = flags.flushed = static_cast<uint32_t>(layout.start);
    flags.presence = presence::done(layout.start);
  }
}

}  // namespace rf
