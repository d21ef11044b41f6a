// Credits and positions in one queue of a connection, for kernels and the CPU alike. It holds no
// state: callers number their messages in each direction from 0.
#pragma once

#include "transport/one_sided.hpp"

namespace rf::RF_SIDE {

/// A counter in this rank's inbox, and the value that it must reach.
struct Condition {
  const uint32_t* counter;
  uint32_t wanted;

  /// acquire_polled must follow, before the bytes that it stands for are touched.
  [[nodiscard]] RF_SIDE_INLINE bool holds() const { return has_reached(poll(counter), wanted); }
};

template <bool Network>
class SlotQueue {
 public:
  /// The queue of a channel of the collectives.
  RF_SIDE_INLINE static SlotQueue of_channel(const Port& port, const Connection& connection,
                                             uint32_t channel) {
    const InboxLayout& layout = port.layout;
    const uint32_t queue = layout.pair_queues + channel;
    const size_t first = layout.channel_slot(is_remote<Network>(connection) ? queue : channel, 0);
    return {port, connection, queue, {first, kSlotsPerLink, layout.slot_bytes}};
  }
  /// A queue of the sends and receives.
  RF_SIDE_INLINE static SlotQueue of_pair(const Port& port, const Connection& connection,
                                          uint32_t queue) {
    const InboxLayout& layout = port.layout;
    Ring ring{layout.channel_bytes(), layout.pair_slots, layout.pair_slot_bytes};
    if (is_remote<Network>(connection)) ring = {0, kSlotsPerLink, connection.slot_bytes};
    ring.first += size_t{queue} * ring.slots * ring.slot_bytes;
    return {port, connection, queue, ring};
  }

  [[nodiscard]] RF_SIDE_INLINE uint32_t slot_bytes() const { return ring_.slot_bytes; }
  /// How many adjacent slots, from that message's on, are free or else are filled. acquire_polled
  /// must follow, before their bytes are touched.
  [[nodiscard]] RF_SIDE_INLINE uint32_t ready_from(uint32_t message, bool sends) const {
    const uint32_t seen = poll(sends ? &flags().drained : &flags().filled);
    return lesser(seen + (sends ? ring_.slots : 0) - count(message),
                  ring_.slots - place_of(message));
  }

  [[nodiscard]] RF_SIDE_INLINE Condition room_for(uint32_t message) const {
    return {&flags().drained, count(message + 1 - ring_.slots)};
  }
  /// How many messages the peer has released. A caller that remembers it is spared the next look.
  [[nodiscard]] RF_SIDE_INLINE uint32_t released() const {
    return load_relaxed(&flags().drained) - count(0);
  }
  RF_SIDE_INLINE static bool has_room(uint32_t message, uint32_t released) {
    return message - released < kSlotsPerLink;
  }
  [[nodiscard]] RF_SIDE_INLINE std::byte* outgoing(uint32_t message) const {
    return connection_.out_slots + offset(message);
  }
  /// Names its slot, on either end.
  [[nodiscard]] RF_SIDE_INLINE uint64_t slot(uint32_t message) const {
    return locator::in_slots(offset(message));
  }
  /// After a fence. On a mapped connection it also stands for the messages before it.
  RF_SIDE_INLINE void send(uint32_t message, const Put& put) const {
    put_and_signal<Network>(port_, connection_, queue_, put, at(offsetof(Flags, filled)),
                            count(message + 1));
  }
  RF_SIDE_INLINE void send(uint32_t message, uint32_t bytes) const {
    send(message, {slot(message), slot(message), bytes});
  }

  [[nodiscard]] RF_SIDE_INLINE Condition arrival_of(uint32_t message) const {
    return {&flags().filled, count(message + 1)};
  }
  [[nodiscard]] RF_SIDE_INLINE std::byte* incoming(uint32_t message) const {
    return connection_.in_slots + offset(message);
  }
  /// After a fence: gives back its slot, and those of the messages before it.
  RF_SIDE_INLINE void release(uint32_t message) const {
    signal<Network>(port_, connection_, queue_, at(offsetof(Flags, drained)), count(message + 1));
  }

  /// The same with no fence, once the loads from the slots have returned.
  RF_SIDE_INLINE void release_loaded(uint32_t message) const {
    signal<Network>(port_, connection_, queue_, at(offsetof(Flags, drained)), count(message + 1));
  }

  /// For messages that the network sends from a user's buffer: once this has been called,
  /// `flushed` comes to hold when that many have left it.
  RF_SIDE_INLINE void start_flush(uint32_t messages) const {
    flush(port_, connection_, queue_, at(offsetof(Flags, flushed)), count(messages));
  }
  [[nodiscard]] RF_SIDE_INLINE bool flushed(uint32_t messages) const {
    return load_relaxed(&flags().flushed) == count(messages);  // only writes depend on it
  }

 private:
  struct Ring {
    size_t first;
    uint32_t slots;  ///< a power of two
    uint32_t slot_bytes;
  };

  RF_SIDE_INLINE SlotQueue(const Port& port, const Connection& connection, uint32_t queue,
                           const Ring& ring)
      : port_(port), connection_(connection), queue_(queue), ring_(ring) {}

  [[nodiscard]] RF_SIDE_INLINE uint32_t place_of(uint32_t message) const {
    return message & (ring_.slots - 1);
  }
  [[nodiscard]] RF_SIDE_INLINE const Flags& flags() const {
    return *flags_in(connection_.in, queue_);
  }
  [[nodiscard]] RF_SIDE_INLINE uint32_t at(uint32_t field) const {
    return InboxLayout::flags_at(queue_) + field;
  }
  [[nodiscard]] RF_SIDE_INLINE uint32_t count(uint32_t messages) const {
    return static_cast<uint32_t>(port_.layout.start) + messages;
  }
  [[nodiscard]] RF_SIDE_INLINE size_t offset(uint32_t message) const {
    return ring_.first + size_t{place_of(message)} * ring_.slot_bytes;
  }

  const Port& port_;
  const Connection& connection_;
  uint32_t queue_;
  Ring ring_;
};

}  // namespace rf::RF_SIDE
