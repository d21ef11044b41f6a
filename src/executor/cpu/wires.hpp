// How a CPU rank reads and writes headers and flags. Every store releases and every load acquires,
// each pairing with the other end's, or with a kernel's fence.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <vector>

#include "executor/status.hpp"
#include "transport/doorbell.hpp"

namespace rf::cpu {

template <class T>
T acquire(T& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

template <class T>
void release(T& word, T value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

inline Flags& flags_in(std::byte* inbox, uint32_t queue) {
  return *reinterpret_cast<Flags*>(inbox + InboxLayout::flags_at(queue));
}

inline CallHeader& header_in(std::byte* inbox, HeaderKind kind, uint64_t number) {
  return *reinterpret_cast<CallHeader*>(inbox + InboxLayout::header_at(kind, number));
}

/// A peer that is a GPU, or on another node, has no doorbell.
inline void ring(SharedDoorbell* doorbell, bool surely) {
  if (doorbell != nullptr) doorbell->ring(surely);
}

struct HeaderContent {
  Signature signature;
  uint64_t input = 0;
  uint64_t output = 0;
};

inline void post_header(const LinkEnds& link, HeaderKind kind, uint64_t number,
                        const HeaderContent& content) {
  CallHeader& header = header_in(link.out, kind, number);
  release(header.word[0], tagged(content.signature.count, number));
  release(header.word[1], tagged(content.signature.kind, number));
  release(header.word[2], tagged(content.input, number));
  release(header.word[3], tagged(content.output, number));
}

inline std::optional<HeaderContent> read_header(const LinkEnds& link, HeaderKind kind,
                                                uint64_t number) {
  CallHeader& header = header_in(link.in, kind, number);
  std::array<uint64_t, CallHeader::kWords> words{};
  for (int i = CallHeader::kWords; i-- > 0;) {
    const uint64_t word = acquire(header.word[i]);
    if (!has_tag(word, number)) return std::nullopt;
    words[i] = word & kHeaderContent;
  }
  return HeaderContent{{words[0], words[1]}, words[2], words[3]};
}

/// This rank's end of one queue of a link, in both directions.
class Queue {
 public:
  Queue(const LinkEnds& link, const InboxLayout& layout, uint32_t queue)
      : in_(&flags_in(link.in, queue)),
        out_(&flags_in(link.out, queue)),
        in_slots_(link.in + layout.slot_at(queue, 0)),
        out_slots_(link.out + layout.slot_at(queue, 0)),
        slot_bytes_(layout.slot_bytes),
        sent_(static_cast<uint32_t>(layout.start)),
        received_(sent_),
        drained_(sent_) {}

  [[nodiscard]] bool has_message() const { return acquire(in_->filled) != received_; }
  [[nodiscard]] uint32_t next_message() const { return received_; }
  [[nodiscard]] const std::byte* message() const { return in_slots_ + place(received_); }
  /// How much of a message has been used as it arrived, and so never reached its slot.
  uint32_t& taken(uint32_t message) { return taken_[message % kSlotsPerLink]; }
  void consume() { release(out_->drained, ++received_); }

  /// Remembers what the peer has drained, which spares most sends a cache miss.
  bool has_room() {
    if (sent_ - drained_ < kSlotsPerLink) return true;
    drained_ = acquire(in_->drained);
    return sent_ - drained_ < kSlotsPerLink;
  }
  [[nodiscard]] uint32_t next_room() const { return sent_; }
  [[nodiscard]] std::byte* room() const { return out_slots_ + place(sent_); }
  void send(uint32_t bytes) {
    out_->bytes[sent_ % kSlotsPerLink] = bytes;
    release(out_->filled, ++sent_);
    // The peer last read that line. Taking it back now spares the next small message a miss.
#if defined(__x86_64__)
    asm volatile("prefetchw (%0)" ::"r"(room()));
#else
    __builtin_prefetch(room(), 1);
#endif
  }

 private:
  [[nodiscard]] size_t place(uint32_t message) const {
    return size_t{message % kSlotsPerLink} * slot_bytes_;
  }
  Flags* in_;
  Flags* out_;
  std::byte* in_slots_;
  std::byte* out_slots_;
  uint32_t slot_bytes_;
  uint32_t sent_;
  uint32_t received_;
  uint32_t drained_;
  std::array<uint32_t, kSlotsPerLink> taken_{};
};

/// What a call found when it tried to go on. None of a CPU rank's parts ever blocks, so that one
/// thread can drive several ranks.
struct Attempt {
  bool moved = false;
  bool done = false;
  bool for_header = false;   ///< it waits for peers to make their call, not for data
  std::vector<int> awaited;  ///< the ranks that it waits for
  FaultReport fault;

  void reset() {
    moved = done = for_header = false;
    awaited.clear();
    fault.fault = Fault::None;
  }
};

}  // namespace rf::cpu
