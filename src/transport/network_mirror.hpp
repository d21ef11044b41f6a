// The protocol of one network link, without the network: what to send for the changes in `out`,
// and what a packet that arrives does to `in`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/deadline.hpp"
#include "base/wire.hpp"
#include "transport/inbox.hpp"

namespace rf {

/// One active message. Its parts are optional, so that a header or a count rides with data. Packets
/// may arrive, and complete, in any order.
struct Packet {
  static constexpr uint32_t kNone = UINT32_MAX;
  static constexpr uint32_t kPattern = kNone - 1;

  uint64_t secret = 0;  ///< the receiver's, for this link
  int32_t from = 0;

  /// The payload is the part at `offset` of a message of `length` bytes, or of the test pattern.
  uint32_t queue = kNone;
  uint32_t message = 0;
  uint32_t offset = 0;
  uint32_t length = 0;

  uint32_t drained_queue = kNone;
  uint32_t drained = 0;

  uint32_t header_kind = kNone;
  std::array<uint64_t, CallHeader::kWords> header{};

  uint64_t asks = 0;     ///< for an answer once this many packets with news have been applied
  uint64_t answers = 0;  ///< that many have

  [[nodiscard]] bool has_news() const {
    return queue != kNone || drained_queue != kNone || header_kind != kNone;
  }
};

struct Shipment {
  Packet packet;
  std::span<const std::byte> payload;
  bool lent = false;  ///< the payload is not in a slot
};

class Mirror {
 public:
  Mirror(const InboxLayout& layout, std::byte* in, std::byte* out, bool pairs_only);

  /// Longer messages then travel in several packets.
  void set_part_bytes(uint32_t bytes) { part_bytes_ = bytes; }
  /// That message, which isn't filled yet, will be sent from `data`.
  void lend(uint32_t queue, uint32_t message, const std::byte* data);
  /// Some haven't been collected.
  [[nodiscard]] bool has_loans() const { return loans_ != 0; }
  /// Appends what has to be sent. Throws if the rank broke the rules of the link.
  void collect(Clock::time_point now, std::vector<Shipment>& shipments);

  // Both throw rfRemoteError, and write nothing more, if the peer broke the rules.

  /// Takes in all but the payload, and returns where that belongs.
  std::byte* begin(const Packet& packet, size_t payload_bytes);
  /// Called once the payload, if any, is in place. Returns whether the packet has news.
  bool complete(const Packet& packet, size_t payload_bytes);

  /// Makes the next `collect` hold nothing back, and ask the peer to confirm all so far.
  void start_flush() { flushing_ = true; }
  [[nodiscard]] bool flushed() const { return !flushing_ && confirmed_ >= asked_; }
  /// The peer's test pattern has come through.
  [[nodiscard]] bool proven() const { return proven_; }

 private:
  struct Arrival {
    uint32_t length = 0;
    uint32_t begun = 0;  ///< bytes
    uint32_t completed = 0;
    uint32_t open_parts = 0;
    bool announced = false;

    [[nodiscard]] bool whole() const { return announced && open_parts == 0 && completed == length; }
  };
  struct Queue {
    uint32_t sent = 0;          ///< of this rank's messages
    uint32_t peer_drained = 0;  ///< of those
    uint32_t filled = 0;        ///< of the peer's messages
    uint32_t seen = 0;          ///< of those, counting all up to the latest that has begun
    uint32_t reported = 0;      ///< of those, as drained
    Clock::time_point report_by = Clock::time_point::max();
    std::array<Arrival, kSlotsPerLink> arrivals{};
    std::array<const std::byte*, kSlotsPerLink> loans{};
  };

  void collect_headers(std::vector<Packet>& headers);
  void collect_messages(uint32_t queue, uint32_t filled, std::vector<Shipment>& shipments);
  void collect_drained(Clock::time_point now, size_t first, std::vector<Shipment>& shipments);
  void ship(Packet packet, std::span<const std::byte> message, bool lent,
            std::vector<Shipment>& shipments) const;
  void take_header(const Packet& packet);
  void take_drained(const Packet& packet);
  std::byte* place_payload(const Packet& packet, size_t bytes);
  void publish(uint32_t queue);

  InboxLayout layout_;
  std::byte* in_;
  std::byte* out_;
  uint32_t part_bytes_ = UINT32_MAX;
  uint32_t loans_ = 0;
  std::vector<Queue> queues_;
  std::vector<uint32_t> filled_now_;
  std::vector<Packet> headers_now_;
  std::array<uint64_t, kHeaderKinds> headers_sent_{};  ///< the latest number of each kind
  std::array<uint64_t, kHeaderKinds> headers_taken_{};

  bool pattern_sent_ = false;
  bool proven_ = false;
  Arrival pattern_arrival_;
  Bytes pattern_copy_;

  bool flushing_ = false;
  uint64_t news_sent_ = 0;
  uint64_t asked_ = 0;
  uint64_t confirmed_ = 0;
  uint64_t news_applied_ = 0;
  uint64_t peer_asked_ = 0;
  uint64_t answered_ = 0;
};

}  // namespace rf
