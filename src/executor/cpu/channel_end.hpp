// A CPU rank's place in one channel of one link, in both directions.
#pragma once

#include <array>

#include "transport/slot_queue.hpp"

namespace rf::cpu {

class ChannelEnd {
 public:
  /// The outboxes are this rank's and the peer's, if they have any.
  ChannelEnd(const Port& port, const Connection& connection, uint32_t channel,
             std::byte* own_outbox, const std::byte* peers_outbox)
      : slots_(SlotQueue<true>::of_channel(port, connection, channel)),
        layout_(port.layout),
        channel_(channel),
        own_outbox_(own_outbox),
        peers_outbox_(peers_outbox) {}

  [[nodiscard]] bool has_message() const { return slots_.arrival_of(received_).holds(); }
  [[nodiscard]] uint32_t next_message() const { return received_; }
  [[nodiscard]] const std::byte* message(bool shared) const {
    return shared ? peers_outbox_ + layout_.channel_slot(channel_, shared_received_)
                  : slots_.incoming(received_);
  }
  /// How much of a message has been used as it arrived, and so never reached its slot.
  uint32_t& taken(uint32_t message) { return taken_[message % kSlotsPerLink]; }
  void consume(bool shared) {
    shared_received_ += shared ? 1 : 0;
    slots_.release(received_++);
  }

  /// Remembers what the peer has drained, which spares most sends a cache miss.
  bool has_room() {
    return SlotQueue<true>::has_room(sent_, released_) ||
           SlotQueue<true>::has_room(sent_, released_ = slots_.released());
  }
  [[nodiscard]] std::byte* room(bool shared) const {
    return shared ? own_outbox_ + layout_.channel_slot(channel_, shared_sent_)
                  : slots_.outgoing(sent_);
  }
  /// Where `source` or `target` is locator::kStaged, the message's slot stands for it.
  void send(uint64_t source, uint64_t target, uint32_t bytes, bool shared) {
    shared_sent_ += shared ? 1 : 0;
    const uint64_t slot = slots_.slot(sent_);
    slots_.send(sent_++, {source != locator::kStaged ? source : slot,
                          target != locator::kStaged ? target : slot, bytes});
    if (shared) return;  // slower peers may still be reading the next slot
    // The peer last read that line. Taking it back now spares the next small message a miss.
#if defined(__x86_64__)
    asm volatile("prefetchw (%0)" ::"r"(room(false)));
#else
    __builtin_prefetch(room(false), 1);
#endif
  }
  void start_flush() const { slots_.start_flush(sent_); }
  [[nodiscard]] bool flushed() const { return slots_.flushed(sent_); }

 private:
  SlotQueue<true> slots_;
  const InboxLayout& layout_;
  uint32_t channel_;
  std::byte* own_outbox_;
  const std::byte* peers_outbox_;
  uint32_t shared_sent_ = 0;
  uint32_t shared_received_ = 0;
  uint32_t sent_ = 0;
  uint32_t received_ = 0;
  uint32_t released_ = 0;
  std::array<uint32_t, kSlotsPerLink> taken_{};
};

}  // namespace rf::cpu
