// The queue through which a rank's executor asks its proxy for work on network connections. It
// lies in host memory. Any number of a kernel's threads push, and one thread at a time pops. Users'
// kernels push too, so <ringfence/device/protocol.h> fixes its layout, and that of puts and
// flushes.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels write these
#include <cstdint>

#include "transport/inbox.hpp"
#include "transport/window.hpp"

namespace rf {

/// Six words of 48 bits, so that each has room for a tag. Those of one queue of a connection take
/// effect in their order.
struct NetworkRequest {
  static constexpr int kWords = 6;
  enum class Kind : uint8_t {
    Put,     ///< bytes go to the peer, and then `value` to the counter `at` in its inbox, if not 0
    Credit,  ///< `value` goes to that counter, with the next request unless the peer may need it
    Header,  ///< four words, tagged with `value`, go to the CallHeader `at` in its inbox
    Flush,   ///< `value` goes to `at` in this rank's inbox, once earlier sources may be reused
  };

  /// In a Header's word 1: a Put follows within microseconds, so the two may share a message.
  static constexpr uint64_t kPutFollows = uint64_t{1} << 32;
  /// In a Put's word 1: RDMA cannot write to the target, so the bytes go in messages.
  static constexpr uint64_t kAsMessages = uint64_t{1} << 33;

  uint64_t word[kWords];

  RF_SHARED static NetworkRequest of(Kind kind, int peer, uint32_t queue, uint32_t at,
                                     uint32_t value) {
    const uint64_t what = uint64_t{at} << 32 | static_cast<uint32_t>(kind) << 28 | queue << 20;
    return {{what | static_cast<uint32_t>(peer), value, 0, 0, 0, 0}};
  }
  /// `source` is a locator of this rank's, and `target` one of the peer's.
  RF_SHARED static NetworkRequest put(int peer, uint32_t queue, uint64_t source, uint64_t target,
                                      uint32_t bytes, uint32_t at, uint32_t value) {
    NetworkRequest request = of(Kind::Put, peer, queue, at, value);
    request.word[2] = source & kUntagged;
    request.word[3] = target & kUntagged;
    request.word[4] = locator::generation_of(source) | locator::generation_of(target) << 16;
    request.word[5] = bytes;
    return request;
  }

  [[nodiscard]] Kind kind() const { return static_cast<Kind>(word[0] >> 28 & 0xf); }
  [[nodiscard]] int peer() const { return static_cast<int>(word[0] & 0xfffff); }
  [[nodiscard]] uint32_t queue() const { return word[0] >> 20 & 0xff; }
  [[nodiscard]] uint32_t at() const { return word[0] >> 32 & 0xffff; }
  [[nodiscard]] uint32_t value() const { return static_cast<uint32_t>(word[1]); }
  [[nodiscard]] uint64_t source() const { return tagged(word[2], word[4]); }
  [[nodiscard]] uint64_t target() const { return tagged(word[3], word[4] >> 16); }
  [[nodiscard]] uint32_t bytes() const { return static_cast<uint32_t>(word[5]); }
};

/// Starts zeroed.
struct RequestQueue {
  static constexpr uint32_t kEntries = ringfence::detail::ProxyQueue::kEntries;
  struct alignas(64) Entry {
    uint64_t word[NetworkRequest::kWords];
  };

  static_assert(sizeof(Entry) == ringfence::detail::ProxyQueue::kEntryWords * sizeof(uint64_t));

  /// Ticket t uses entry t % kEntries, whose words carry this tag.
  RF_SHARED static uint32_t lap_of(uint32_t ticket) { return ticket / kEntries + 1; }

  /// Takes the next request, if it is whole. Pairs with the stores of `push`.
  bool pop(NetworkRequest& request) {
    const uint32_t ticket = popped;
    for (int i = NetworkRequest::kWords; i-- > 0;) {
      const uint64_t word = __atomic_load_n(&entries[ticket % kEntries].word[i], __ATOMIC_ACQUIRE);
      if (!has_tag(word, lap_of(ticket))) return false;
      request.word[i] = word & kUntagged;
    }
    __atomic_store_n(&popped, ticket + 1, __ATOMIC_RELEASE);  // pairs with its wait for room
    return true;
  }

  Entry entries[kEntries];
  alignas(64) uint32_t popped;
  /// How many of the Works that the proxy was told to expect are over.
  alignas(64) uint32_t ended;
  /// A rank that fails while the network may use its buffers sets `halt`, and waits for `halted`.
  alignas(64) uint32_t halt;
  uint32_t halted;
};

/// The pushers' side of it, in their own device's memory. Starts zeroed.
struct Tickets {
  uint32_t drawn;
  uint32_t popped;  ///< as last seen, which spares most pushes a trip to host memory
};

}  // namespace rf
// NOLINTEND(modernize-avoid-c-arrays)
