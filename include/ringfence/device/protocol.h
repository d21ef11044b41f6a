// What one thread does for a put, a signal or a wait. Users' kernels, the library's own and its CPU
// ranks all compile it.
#ifndef RINGFENCE_DEVICE_PROTOCOL_H
#define RINGFENCE_DEVICE_PROTOCOL_H

#include <ringfence/device/handle.h>
#include <ringfence/device/primitives.h>

namespace ringfence::detail {

/// Six words of 48 bits. The first has the peer, and from bit 28 the kind, and from 32 a counter's
/// place. The second has the counter's value and the route.
struct Request {
  static constexpr uint64_t kFlush = uint64_t{3} << 28;  ///< the kind; a put's is 0
  static constexpr uint64_t kWordMask = (uint64_t{1} << 48) - 1;
  /// A locator for a put of no bytes.
  static constexpr uint64_t kNowhere = uint64_t{1} << 47;
  uint64_t what, value, source, target, generations, bytes;
};

inline namespace RF_DEVICE_SIDE {

/// Whether a counter has reached `wanted`, across the wrap-around too.
RF_DEVICE_INLINE bool has_reached(uint32_t seen, uint32_t wanted) {
  return static_cast<int32_t>(seen - wanted) >= 0;
}

RF_DEVICE_INLINE bool has_failed(const rfDevComm& comm) { return load_relaxed(comm.failed) != 0; }

/// Fails this rank. The first violation is the one that the host gets.
RF_DEVICE_INLINE void violate(const rfDevComm& comm, Misuse kind, int peer, uint64_t window = 0,
                              uint64_t offset = 0, uint64_t bytes = 0, uint64_t limit = 0) {
  if (comm.version != RF_DEVICE_VERSION) return;
  const uint32_t failed = load_relaxed(comm.failed);
  if (failed != kClosed && (failed != 0 || claim(comm.failed) != 0)) return;
  *comm.violation = {failed == kClosed ? Misuse::Closed : kind, peer, window, offset, bytes, limit};
  fence_system();  // pairs with the watchdog's acquire of `reported`
  store_relaxed(comm.reported, 1U);
}

/// `failed` is the rank's word. A suspension sets that too, and then the host must hear of the
/// refusal.
RF_DEVICE_INLINE bool may_go_on(const rfDevComm& comm, uint32_t failed) {
  if (failed != 0) violate(comm, Misuse::Stopped, comm.rank);
  return failed == 0;
}
RF_DEVICE_INLINE bool may_go_on(const rfDevComm& comm) {
  return may_go_on(comm, load_relaxed(comm.failed));
}

/// A fence must lie between this and the stores that the request sends. Each word carries the
/// queue's lap, so the proxy knows when it is whole.
RF_DEVICE_INLINE void push(const ProxyQueue& queue, const uint32_t* stop, const Request& request) {
  const uint32_t ticket = count_up(&queue.tickets[0]);
  const uint32_t wanted = ticket + 1 - ProxyQueue::kEntries;
  // The proxy pops whatever its peers do, so only its failure makes this long, and that stops it.
  for (uint32_t popped = load_relaxed(&queue.tickets[1]); !has_reached(popped, wanted);) {
    if (load_relaxed(stop) != 0) return;
    popped = load_relaxed(queue.popped);  // the stores below depend on it
    store_relaxed(&queue.tickets[1], popped);
  }
  uint64_t* words = queue.entries + size_t{ticket % ProxyQueue::kEntries} * ProxyQueue::kEntryWords;
  const uint64_t lap = uint64_t{ticket / ProxyQueue::kEntries + 1} << 48;
  constexpr uint64_t kMask = Request::kWordMask;
  store_two(words, (request.what & kMask) | lap, (request.value & kMask) | lap);
  store_two(words + 2, (request.source & kMask) | lap, (request.target & kMask) | lap);
  store_two(words + 4, (request.generations & kMask) | lap, (request.bytes & kMask) | lap);
}

/// After a fence: has the proxy copy between two locators, ahead of later signals to that peer.
RF_DEVICE_INLINE void request_put(const rfDevComm& comm, int peer, uint64_t source, uint64_t target,
                                  uint64_t bytes, uint64_t route) {
  constexpr uint64_t kLongest = uint64_t{1} << 24;
  const uint64_t generations = source >> 48 | target >> 48 << 16;
  for (uint64_t at = 0; at < bytes; at += kLongest) {
    push(comm.proxy, comm.stop,
         {static_cast<uint32_t>(peer), route, source + at, target + at, generations,
          bytes - at < kLongest ? bytes - at : kLongest});
  }
}

RF_DEVICE_INLINE Tally& tally_of(const rfDevComm& comm, int peer, uint32_t counter) {
  return comm.tallies[static_cast<size_t>(peer) * kCounters + counter];
}

/// Comes between the fence and the signal: on some AMD GPUs, writes over PCIe wait in a buffer.
RF_DEVICE_INLINE void flush_hdp(const Link& link) {
  if (link.hdp_flush != nullptr) write_flush_register(link.hdp_flush);
}

/// After a fence. Across the network, Counter::flushed then comes to have `value` too.
RF_DEVICE_INLINE void set_counter(const rfDevComm& comm, const Link& link, int peer,
                                  uint32_t counter, uint32_t value) {
  if (link.out != nullptr) {
    flush_hdp(link);
    store_relaxed(&link.out[counter].arrived, value);
    return;
  }
  const uint64_t at = comm.counters_at + counter * sizeof(Counter);
  const uint64_t to = static_cast<uint32_t>(peer);
  push(comm.proxy, comm.stop, {at << 32 | to, value, Request::kNowhere, Request::kNowhere, 0, 0});
  push(comm.proxy, comm.stop,
       {(at + offsetof(Counter, flushed)) << 32 | Request::kFlush | to, value, 0, 0, 0, 0});
}

/// Adds one to the peer's counter, behind this thread's earlier stores and puts. Returns its value.
///
/// Links need not carry atomics, so the sum is made here and stored there. Two threads' stores may
/// land in either order: each looks again afterwards, so the last store has the latest sum.
RF_DEVICE_INLINE uint32_t add_signal(const rfDevComm& comm, const Link& link, int peer,
                                     uint32_t counter) {
  uint32_t* sent = &tally_of(comm, peer, counter).sent;
  fence_system();  // pairs with the peer's poll, whichever thread stores a sum that counts this
  for (uint32_t value = count_up(sent) + 1;;) {
    set_counter(comm, link, peer, counter, value);
    fence_total();  // pairs with the first fence of a thread that counts later
    const uint32_t latest = load_relaxed(sent);
    if (latest == value) return value;
    value = latest;
    fence_system();  // passes on what that thread has released
  }
}

#if defined(__CUDACC__) || defined(__HIP__)

/// Bounds a wait. It orders nothing. On anything but None the wait must end.
RF_DEVICE_INLINE Misuse look(const rfDevComm& comm, int peer, uint64_t since) {
  if (has_failed(comm) || load_relaxed(comm.stop) != 0) return Misuse::Stopped;
  const uint64_t waited = now() - since;
  if (waited > kStallMs * comm.ticks_per_ms) {
    const float ms = static_cast<float>(waited) / static_cast<float>(comm.ticks_per_ms);
    store_relaxed(&comm.stalls[peer % kStalls],
                  static_cast<uint64_t>(ms) << 24 | static_cast<uint32_t>(peer));
  }
  return waited > comm.timeout_ticks ? Misuse::Timeout : Misuse::None;
}

/// Until `word`, of that counter, has reached `wanted`. False if the rank has failed instead.
RF_DEVICE_INLINE bool await_counter(const rfDevComm& comm, int peer, uint32_t counter,
                                    const uint32_t* word, uint32_t wanted) {
  constexpr uint32_t kLooksPerCheck = 64;
  uint64_t since = 0;
  for (uint32_t looks = 1; !has_reached(poll(word), wanted); ++looks) {
    pause();
    if (looks % kLooksPerCheck != 0) continue;
    if (since == 0) since = now();
    const Misuse end = look(comm, peer, since);
    if (end == Misuse::None) continue;
    violate(comm, end, peer, 0, counter);
    return false;
  }
  acquire_polled();  // pairs with the fence before the signal
  return true;
}

/// A signal, after which the sources of this thread's earlier puts may change. The peer is valid.
RF_DEVICE_INLINE bool signal_and_flush(const rfDevComm& comm, int peer, uint32_t counter) {
  if (!may_go_on(comm)) return false;  // or the peer would take a put that was refused as done
  const Link link = comm.links[peer];
  const uint32_t value = add_signal(comm, link, peer, counter);
  return link.out != nullptr ||
         await_counter(comm, peer, counter, &link.in[counter].flushed, value);
}

/// Waits for `count` signals that no earlier wait has taken. The peer is valid.
RF_DEVICE_INLINE bool take_signals(const rfDevComm& comm, int peer, uint32_t counter,
                                   uint32_t count) {
  if (!may_go_on(comm)) return false;
  const uint32_t wanted = atomicAdd(&tally_of(comm, peer, counter).awaited, count) + count;
  return await_counter(comm, peer, counter, &comm.links[peer].in[counter].arrived, wanted);
}

#endif

}  // namespace RF_DEVICE_SIDE
}  // namespace ringfence::detail

#endif
