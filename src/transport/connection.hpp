// A rank's connections, as its executor sees them. one_sided.hpp has what it does with them.
#pragma once

#include "transport/request_queue.hpp"

namespace rf {

/// To one peer, by a mapping or through the network. All addresses are the device's.
struct Connection {
  std::byte* in;   ///< this rank's inbox
  std::byte* out;  ///< the peer's; null on a network connection
  std::byte* in_slots;
  std::byte* out_slots;  ///< the peer's, or this rank's own, from which the network sends
  uint32_t* hdp_flush;   ///< see gpu::flush_register
  int32_t peer;
  /// Of the pair queues. 0 if the two ends have yet to agree on it, in Flags::slot_bytes.
  uint32_t slot_bytes;
};

/// What all connections of a rank share.
struct Port {
  InboxLayout layout;
  const uint32_t* windows;  ///< a window_state for each of this rank's
  RequestQueue* requests;   ///< null on a single node
  Tickets* tickets;
  const uint32_t* stop;  ///< ends a wait for room among the requests
};

}  // namespace rf
