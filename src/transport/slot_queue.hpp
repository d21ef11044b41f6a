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
  RF_SIDE_INLINE SlotQueue(const Port& port, const Connection& connection, uint32_t queue,
                           uint32_t slot_bytes)
      : port_(port), connection_(connection), queue_(queue), slot_bytes_(slot_bytes) {}

  /// The queue of a channel of the collectives.
  RF_SIDE_INLINE static SlotQueue of_channel(const Port& port, const Connection& connection,
                                             uint32_t channel) {
    return {port, connection, port.layout.pair_queues + channel, port.layout.slot_bytes};
  }

  [[nodiscard]] RF_SIDE_INLINE Condition room_for(uint32_t message) const {
    return {&flags().drained, count(message + 1 - kSlotsPerLink)};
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

  /// The same on a network connection, once the loads from the slot have returned.
  RF_SIDE_INLINE void release_remote(uint32_t message) const {
    signal_remote(port_, connection_, queue_, at(offsetof(Flags, drained)), count(message + 1));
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
    return size_t{queue_ * kSlotsPerLink + message % kSlotsPerLink} * slot_bytes_;
  }

  const Port& port_;
  const Connection& connection_;
  uint32_t queue_;
  uint32_t slot_bytes_;
};

}  // namespace rf::RF_SIDE
