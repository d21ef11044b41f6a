// What a kernel's handle points to. Kernels are compiled against this, so the library serves each
// version for good: a change here, or to the requests of protocol.h, takes a new number.
#ifndef RINGFENCE_DEVICE_HANDLE_H
#define RINGFENCE_DEVICE_HANDLE_H

#include <ringfence/ringfence.h>

#include <cstdint>

#define RF_DEVICE_VERSION 1
#define RF_DEVICE_BARRIERS 256

namespace ringfence::detail {

/// A link's counters: the signals, the barriers, and then the library's own.
inline constexpr uint32_t kCounters = 512;
inline constexpr uint32_t kFirstBarrier = RF_SIGNALS;
inline constexpr uint32_t kFirstOwnCounter = kFirstBarrier + RF_DEVICE_BARRIERS;
/// A window's handle, modulo kHandleSlots, is its row among the Parts if it is below kWindows.
inline constexpr uint32_t kWindows = 256;
inline constexpr uint32_t kHandleSlots = 512;
inline constexpr uint32_t kStalls = 128;
inline constexpr uint32_t kStallMs = 50;
/// Counters wrap, so a wait must not be half their range ahead.
inline constexpr uint32_t kMostAwaited = 1 << 30;
/// In rfDevComm::failed: the links' memory is gone, for now or for good, but a kernel may still
/// run.
inline constexpr uint32_t kClosed = 2;

/// They wrap.
struct Counter {
  uint32_t arrived;  ///< the peer's signals; released after its earlier puts
  uint32_t flushed;  ///< this rank's, behind which the network has read the sources of its puts
};

/// What this rank has done with one Counter.
struct Tally {
  uint32_t sent;
  uint32_t awaited;
};

struct alignas(16) Link {
  Counter* in;          ///< null until the peer is connected
  Counter* out;         ///< the peer's; null across the network
  uint32_t* hdp_flush;  ///< null if none is needed
};

/// One rank's part of a window, as this rank reaches it.
struct alignas(16) Part {
  unsigned char* base;  ///< null across the network
  uint64_t bytes;
  uint64_t window;   ///< its handle, or 0
  uint64_t locator;  ///< the network's name for its first byte
  uint64_t route;    ///< bits for the requests that name it
};

/// Where the proxy takes requests. All null on a single node.
struct ProxyQueue {
  static constexpr uint32_t kEntries = 4096;
  static constexpr uint32_t kEntryWords = 8;
  uint64_t* entries;
  const uint32_t* popped;
  uint32_t* tickets;  ///< those drawn, and `popped` as last seen
};

/// The library's own kernels have further values.
enum class Misuse : uint32_t {
  None,
  OutOfRange,  ///< `bytes` at `offset` of `window`, where the span ends at `limit`
  NoWindow,    ///< `window`
  NotMapped,   ///< a load, a store or a put from a plain pointer, across the network
  BadSource,   ///< a put's source is another rank's part of `window`
  Misaligned,  ///< `window` doesn't start at a multiple of `bytes`
  BadPeer,
  BadIndex,  ///< `offset` is no signal or barrier, of which there are `limit`
  Timeout,   ///< `offset` is the counter
  Stopped,   ///< whoever stopped the rank has the reason
  Closed,    ///< see kClosed; the other fields mean nothing
  BadCount,  ///< a wait for `offset` signals
};

struct Violation {
  Misuse kind;
  int32_t peer;
  uint64_t window;
  uint64_t offset;
  uint64_t bytes;
  uint64_t limit;
};

}  // namespace ringfence::detail

/// Pass it to a kernel by value. Only the first three fields are for users.
struct rfDevComm {
  int version;
  int rank;
  int ranks;

  uint32_t counters_at;  ///< in a peer's inbox, for requests
  const ringfence::detail::Link* links;
  ringfence::detail::Tally* tallies;     ///< kCounters for each rank
  const ringfence::detail::Part* parts;  ///< for each window, one for each rank
  uint32_t* failed;                      ///< for good. The first to claim it writes `violation`.
  uint32_t* reported;                    ///< released after that
  ringfence::detail::Violation* violation;
  const uint32_t* stop;  ///< the host ends every wait
  uint64_t* stalls;      ///< by peer: milliseconds waited, above 24 bits of its rank
  uint64_t timeout_ticks;
  uint64_t ticks_per_ms;
  ringfence::detail::ProxyQueue proxy;
};

#endif
