// What ranks tell each other about a call, for kernels and the CPU alike: its signature, which must
// match, and the buffers that it offers for zero-copy.
#pragma once

#include "executor/signature.hpp"
#include "transport/one_sided.hpp"

namespace rf::RF_SIDE {

/// To a mapped peer, a rank offers the locators of its send and its receive buffer. To one across
/// the network it offers one locator, whose generation takes the second word.
struct Offer {
  uint64_t first = locator::kStaged;
  uint64_t second = locator::kStaged;

  RF_SIDE_INLINE static Offer remote(uint64_t where) {
    return {where, locator::generation_of(where)};
  }
  [[nodiscard]] RF_SIDE_INLINE uint64_t remote() const { return tagged(first, second); }
};

struct HeaderPlace {
  HeaderKind kind;
  uint32_t queue;  ///< 0 for a Call
  uint64_t number;

  [[nodiscard]] RF_SIDE_INLINE uint32_t at() const {
    return InboxLayout::header_at(kind, queue, number);
  }
};

template <bool Network>
RF_SIDE_INLINE void post_header(const Port& port, const Connection& connection,
                                const HeaderPlace& place, const Signature& signature,
                                const Offer& offer, bool put_follows = false) {
  const uint64_t number = place.number;
  if (is_remote<Network>(connection)) {
    NetworkRequest request =
        NetworkRequest::of(NetworkRequest::Kind::Header, connection.peer, place.queue, place.at(),
                           static_cast<uint32_t>(number));
    request.word[1] |= put_follows ? NetworkRequest::kPutFollows : 0;
    request.word[2] = signature.count;
    request.word[3] = signature.kind;
    request.word[4] = offer.first;
    request.word[5] = offer.second;
    push(port, request);
    return;
  }
  auto* words = reinterpret_cast<uint64_t*>(connection.out + place.at());
  store_two(words, tagged(signature.count, number), tagged(signature.kind, number));
  store_two(words + 2, tagged(offer.first, number), tagged(offer.second, number));
  flush_hdp(connection);
}

struct PeerHeader {
  bool whole = false;
  Signature signature;
  Offer offer;
  uint16_t behind = 0;  ///< by how many numbers, if it isn't whole
};

RF_SIDE_INLINE PeerHeader read_header(const Connection& connection, const HeaderPlace& place) {
  const auto* words = reinterpret_cast<const uint64_t*>(connection.in + place.at());
  uint64_t count = 0;
  uint64_t kind = 0;
  uint64_t first = 0;
  uint64_t second = 0;
  load_two(words + 2, first, second);
  load_two(words, count, kind);
  const uint64_t number = place.number;
  return {has_tag(count, number) && has_tag(kind, number) && has_tag(first, number) &&
              has_tag(second, number),
          {count & kUntagged, kind & kUntagged},
          {first & kUntagged, second & kUntagged},
          static_cast<uint16_t>(number - (count >> kTagShift))};
}

}  // namespace rf::RF_SIDE
