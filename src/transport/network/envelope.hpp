// The header of the active messages between two endpoints.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rf {

/// A word for the receiver's inbox.
struct Store {
  uint32_t at = 0;
  uint32_t bytes = 0;  ///< 4 or 8; 0 if there is none
  uint64_t value = 0;
};

/// On the wire it is followed by its Stores, and then by the first bytes of its payload.
struct Envelope {
  static constexpr size_t kMaxStores = 20;
  enum class Kind : uint8_t {
    /// These take effect in `sequence`: the Stores, the payload at `target`, and then `signal`.
    Data,
    Hail,    ///< shows that the connection is up
    AskKey,  ///< for the window of `target`
    Key,     ///< the payload is a packed WindowKey, or empty if there is no such window
  };

  uint64_t secret = 0;  ///< the receiver's, for this connection
  uint64_t target = 0;  ///< a locator
  Store signal;
  int32_t from = 0;
  uint32_t sequence = 0;
  uint32_t received = 0;  ///< how many of the receiver's Data have taken effect here
  Kind kind = Kind::Data;
  uint8_t stores = 0;
  uint8_t asks_receipt = 0;
  uint8_t read_first = 0;  ///< RDMA wrote the GPU's memory at `target`: see Worker::read_back
};

/// An Envelope with room for all that follows it.
struct WireHeader {
  static constexpr size_t kLeadBytes = 128;
  Envelope envelope;
  std::array<Store, Envelope::kMaxStores> stores;
  std::array<std::byte, kLeadBytes> room_for_lead;
};

}  // namespace rf
