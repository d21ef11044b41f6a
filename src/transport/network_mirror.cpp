#include "transport/network_mirror.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

namespace rf {
namespace {

/// Several frames at any MTU, so a path that drops long ones is found at creation.
constexpr uint32_t kPatternBytes = 20000;
/// A header shares a packet only with a payload that is quick to arrive: up to a part over TCP.
constexpr size_t kMaxRideBytes = 524288;
/// How long a `drained` that the peer cannot be waiting for may wait for a ride.
constexpr std::chrono::milliseconds kMaxReportDelay{2};

std::span<const std::byte> test_pattern() {
  // On the heap, since an RDMA adapter cannot register read-only data.
  static const auto pattern = [] {
    Bytes bytes(kPatternBytes);
    for (uint32_t i = 0; i < kPatternBytes; ++i)
      bytes[i] = static_cast<std::byte>(i * 0x9e3779b1 >> 24);
    return bytes;
  }();
  return pattern;
}

Flags& flags_of(std::byte* inbox, uint32_t queue) {
  return *reinterpret_cast<Flags*>(inbox + InboxLayout::flags_at(queue));
}

CallHeader& header_of(std::byte* inbox, uint32_t kind, uint64_t number) {
  return *reinterpret_cast<CallHeader*>(
      inbox + InboxLayout::header_at(static_cast<HeaderKind>(kind), number));
}

/// Pairs with the rank's release of a count or a header word in `out`.
template <class T>
T acquire(T& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

/// Pairs with the rank's acquire of a count or a header word in `in`.
template <class T>
void release(T& word, T value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

uint16_t tag_of(uint64_t word) { return static_cast<uint16_t>(word >> CallHeader::kTagShift); }

bool all_tagged(const std::array<uint64_t, CallHeader::kWords>& words, uint64_t number) {
  return std::ranges::all_of(
      words, [&](uint64_t word) { return tag_of(word) == static_cast<uint16_t>(number); });
}

void require(bool kept, const char* breach) {
  if (!kept) fail(rfRemoteError, "it sent {}", breach);
}

}  // namespace

Mirror::Mirror(const InboxLayout& layout, std::byte* in, std::byte* out, bool pairs_only)
    : layout_(layout), in_(in), out_(out) {
  const auto start = static_cast<uint32_t>(layout.start);
  queues_.resize(pairs_only ? layout.pair_queues : layout.queues(),
                 Queue{start, start, start, start, start});
  filled_now_.resize(queues_.size());
  headers_sent_.fill(layout.start);
  headers_taken_.fill(layout.start);
}

void Mirror::lend(uint32_t queue, uint32_t message, const std::byte* data) {
  queues_.at(queue).loans[message % kSlotsPerLink] = data;
  ++loans_;
}

void Mirror::collect(Clock::time_point now, std::vector<Shipment>& shipments) {
  const size_t first = shipments.size();
  if (!std::exchange(pattern_sent_, true)) {
    ship({.queue = Packet::kPattern}, test_pattern(), false, shipments);
  }
  // Counts are read before headers and sent after them, so no message overtakes an earlier header.
  for (uint32_t queue = 0; queue < queues_.size(); ++queue) {
    filled_now_[queue] = acquire(flags_of(out_, queue).filled);
  }
  headers_now_.clear();
  collect_headers(headers_now_);
  for (const Packet& header : headers_now_) shipments.push_back({header, {}});
  const size_t first_message = shipments.size();
  for (uint32_t queue = 0; queue < queues_.size(); ++queue) {
    collect_messages(queue, filled_now_[queue], shipments);
  }
  // The last header rides with the first message, unless that would keep it waiting.
  if (!headers_now_.empty() && first_message < shipments.size() &&
      shipments[first_message].payload.size() <= kMaxRideBytes) {
    shipments[first_message].packet.header_kind = headers_now_.back().header_kind;
    shipments[first_message].packet.header = headers_now_.back().header;
    shipments.erase(shipments.begin() + static_cast<ptrdiff_t>(first_message) - 1);
  }
  collect_drained(now, first, shipments);
  news_sent_ += shipments.size() - first;

  const bool asks = std::exchange(flushing_, false) && news_sent_ > asked_;
  const bool answers = peer_asked_ > answered_ && news_applied_ >= peer_asked_;
  if (!asks && !answers) return;
  if (shipments.size() == first) shipments.emplace_back();
  if (asks) shipments.back().packet.asks = asked_ = news_sent_;
  if (answers) shipments.back().packet.answers = answered_ = peer_asked_;
}

void Mirror::collect_headers(std::vector<Packet>& headers) {
  for (uint32_t kind = 0; kind < kHeaderKinds; ++kind) {
    for (;;) {
      const uint64_t number = headers_sent_[kind] + 1;
      CallHeader& header = header_of(out_, kind, number);
      std::array<uint64_t, CallHeader::kWords> words{};
      for (size_t i = 0; i < words.size(); ++i) words[i] = acquire(header.word[i]);
      if (!all_tagged(words, number)) break;
      headers.push_back({.header_kind = kind, .header = words});
      headers_sent_[kind] = number;
    }
  }
}

void Mirror::collect_messages(uint32_t queue, uint32_t filled, std::vector<Shipment>& shipments) {
  Queue& state = queues_[queue];
  if (filled - state.sent > kSlotsPerLink - (state.sent - state.peer_drained)) {
    fail(rfInternalError, "this rank wrote more messages than queue {} has room for", queue);
  }
  for (; state.sent != filled; ++state.sent) {
    const uint32_t length = acquire(flags_of(out_, queue).bytes[state.sent % kSlotsPerLink]);
    if (length > layout_.slot_bytes) {
      fail(rfInternalError, "this rank wrote {} bytes to a slot of {}", length, layout_.slot_bytes);
    }
    const std::byte* loan = std::exchange(state.loans[state.sent % kSlotsPerLink], nullptr);
    const std::byte* data = loan != nullptr ? loan : out_ + layout_.slot_at(queue, state.sent);
    if (loan != nullptr) --loans_;
    ship({.queue = queue, .message = state.sent}, {data, length}, loan != nullptr, shipments);
  }
}

void Mirror::ship(Packet packet, std::span<const std::byte> message, bool lent,
                  std::vector<Shipment>& shipments) const {
  packet.length = static_cast<uint32_t>(message.size());
  do {
    const uint32_t bytes = std::min(part_bytes_, packet.length - packet.offset);
    shipments.push_back({packet, message.subspan(packet.offset, bytes), lent});
    packet.offset += bytes;
  } while (packet.offset < packet.length);
}

void Mirror::collect_drained(Clock::time_point now, size_t first,
                             std::vector<Shipment>& shipments) {
  size_t ride = first;
  for (uint32_t queue = 0; queue < queues_.size(); ++queue) {
    Queue& state = queues_[queue];
    const uint32_t drained = acquire(flags_of(out_, queue).drained);
    if (drained == state.reported) continue;
    state.report_by = std::min(state.report_by, now + kMaxReportDelay);
    // A packet of its own costs a system call at each end, so it waits until the peer is about to
    // run out of room.
    const bool urgent =
        flushing_ || state.seen - state.reported >= kSlotsPerLink - 1 || now >= state.report_by;
    if (ride == shipments.size()) {
      if (!urgent) continue;
      shipments.emplace_back();
    }
    shipments[ride].packet.drained_queue = queue;
    shipments[ride++].packet.drained = state.reported = drained;
    state.report_by = Clock::time_point::max();
  }
}

std::byte* Mirror::begin(const Packet& packet, size_t payload_bytes) {
  require(packet.answers <= asked_, "an answer that nobody asked for");
  require(packet.queue != Packet::kNone || payload_bytes == 0, "bytes of no message");
  std::byte* place = packet.queue == Packet::kNone ? nullptr : place_payload(packet, payload_bytes);
  if (packet.header_kind != Packet::kNone) take_header(packet);
  if (packet.drained_queue != Packet::kNone) take_drained(packet);
  confirmed_ = std::max(confirmed_, packet.answers);
  peer_asked_ = std::max(peer_asked_, packet.asks);
  return place;
}

void Mirror::take_header(const Packet& packet) {
  require(packet.header_kind < kHeaderKinds, "a header of an unknown kind");
  // Two may be on their way, so one that was overtaken is 0 ahead.
  uint64_t& taken = headers_taken_[packet.header_kind];
  const auto ahead = static_cast<uint16_t>(tag_of(packet.header[0]) - taken);
  require(ahead <= 2 && all_tagged(packet.header, taken + ahead), "a header out of turn");
  CallHeader& header = header_of(in_, packet.header_kind, taken + ahead);
  for (size_t i = 0; i < packet.header.size(); ++i) release(header.word[i], packet.header[i]);
  ++taken;
}

void Mirror::take_drained(const Packet& packet) {
  require(packet.drained_queue < queues_.size(), "a count for an unknown queue");
  Queue& state = queues_[packet.drained_queue];
  const auto gain = static_cast<int32_t>(packet.drained - state.peer_drained);
  if (gain <= 0) return;  // overtaken by a later count
  require(static_cast<uint32_t>(gain) <= state.sent - state.peer_drained,
          "a count of more messages than it was sent");
  state.peer_drained = packet.drained;
  release(flags_of(in_, packet.drained_queue).drained, packet.drained);
}

std::byte* Mirror::place_payload(const Packet& packet, size_t bytes) {
  Arrival* arrival = &pattern_arrival_;
  std::byte* message = nullptr;
  if (packet.queue == Packet::kPattern) {
    require(!proven_ && packet.length == kPatternBytes, "a test pattern out of turn");
    pattern_copy_.resize(kPatternBytes);
    message = pattern_copy_.data();
  } else {
    require(packet.queue < queues_.size(), "a message for an unknown queue");
    require(packet.length <= layout_.slot_bytes, "a message longer than a slot");
    Queue& state = queues_[packet.queue];
    // `reported` was acquired from the rank, so it has finished reading that slot.
    const uint32_t place = packet.message - state.reported;
    require(place < kSlotsPerLink && place >= state.filled - state.reported,
            "a message for a slot that is in use");
    if (place >= state.seen - state.reported) state.seen = packet.message + 1;
    arrival = &state.arrivals[packet.message % kSlotsPerLink];
    message = in_ + layout_.slot_at(packet.queue, packet.message);
  }
  require(!arrival->announced || arrival->length == packet.length, "two lengths for one message");
  require(packet.offset <= packet.length && bytes <= packet.length - packet.offset &&
              bytes <= packet.length - arrival->begun,
          "bytes beyond the end of a message");
  arrival->announced = true;
  arrival->length = packet.length;
  arrival->begun += static_cast<uint32_t>(bytes);
  ++arrival->open_parts;
  return message + packet.offset;
}

bool Mirror::complete(const Packet& packet, size_t payload_bytes) {
  if (packet.queue != Packet::kNone) {
    const bool pattern = packet.queue == Packet::kPattern;
    Arrival& arrival =
        pattern ? pattern_arrival_ : queues_[packet.queue].arrivals[packet.message % kSlotsPerLink];
    arrival.completed += static_cast<uint32_t>(payload_bytes);
    --arrival.open_parts;
    if (!pattern) {
      publish(packet.queue);
    } else if (arrival.whole()) {
      require(std::ranges::equal(pattern_copy_, test_pattern()), "a damaged test pattern");
      pattern_copy_ = Bytes();
      proven_ = true;
    }
  }
  if (packet.has_news()) ++news_applied_;
  return packet.has_news();
}

void Mirror::publish(uint32_t queue) {
  Queue& state = queues_[queue];
  Flags& flags = flags_of(in_, queue);
  for (;;) {
    const uint32_t slot = state.filled % kSlotsPerLink;
    if (!state.arrivals[slot].whole()) return;
    release(flags.bytes[slot], std::exchange(state.arrivals[slot], {}).length);
    release(flags.filled, ++state.filled);
  }
}

}  // namespace rf
