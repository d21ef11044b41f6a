// A CPU rank's place in one channel of one link, in both directions.
#pragma once

#include <array>

#include "transport/slot_queue.hpp"

namespace rf::cpu {

class ChannelEnd {
 public:
  ChannelEnd(const Port& port, const Connection& connection, uint32_t channel)
      : slots_(SlotQueue<true>::of_channel(port, connection, channel)) {}

  [[nodiscard]] bool has_message() const { return slots_.arrival_of(received_).holds(); }
  [[nodiscard]] uint32_t next_message() const { return received_; }
  [[nodiscard]] const std::byte* message() const { return slots_.incoming(received_); }
  /// How much of a message has been used as it arrived, and so never reached its slot.
  uint32_t& taken(uint32_t message) { return taken_[message % kSlotsPerLink]; }
  void consume() { slots_.release(received_++); }

  /// Remembers what the peer has drained, which spares most sends a cache miss.
  bool has_room() {
    return SlotQueue<true>::has_room(sent_, released_) ||
           SlotQueue<true>::has_room(sent_, released_ = slots_.released());
  }
  [[nodiscard]] std::byte* room() const { return slots_.outgoing(sent_); }
  /// Where `source` or `target` is locator::kStaged, the message's slot stands for it.
  void send(uint64_t source, uint64_t target, uint32_t bytes) {
    const uint64_t slot = slots_.slot(sent_);
    slots_.send(sent_++, {source != locator::kStaged ? source : slot,
                          target != locator::kStaged ? target : slot, bytes});
    // The peer last read that line. Taking it back now spares the next small message a miss.
#if defined(__x86_64__)
    asm volatile("prefetchw (%0)" ::"r"(room()));
#else
    __builtin_prefetch(room(), 1);
#endif
  }
  void start_flush() const { slots_.start_flush(sent_); }
  [[nodiscard]] bool flushed() const { return slots_.flushed(sent_); }

 private:
  SlotQueue<true> slots_;
  uint32_t sent_ = 0;
  uint32_t received_ = 0;
  uint32_t released_ = 0;
  std::array<uint32_t, kSlotsPerLink> taken_{};
};

}  // namespace rf::cpu
