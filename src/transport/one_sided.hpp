// Put, signal and flush, for kernels and the CPU alike. On a mapped connection the executor's own
// stores are the put, and they need no flush. On a network connection each is a request.
//
// Templates take `Network`: false compiles the network away, for the kernels of a single node.
#pragma once

#include <ringfence/device/protocol.h>

#include "platform/side.hpp"
#include "transport/connection.hpp"

namespace rf::RF_SIDE {

template <bool Network>
RF_SIDE_INLINE bool is_remote(const Connection& connection) {
  return Network && connection.out == nullptr;
}

using ringfence::detail::has_reached;

RF_SIDE_INLINE ringfence::detail::ProxyQueue proxy_queue(const Port& port) {
  return {port.requests->entries[0].word, &port.requests->popped, &port.tickets->drawn};
}

/// A fence must lie between this and the stores that the request sends.
RF_SIDE_INLINE void push(const Port& port, const NetworkRequest& request) {
  const uint64_t* word = request.word;
  ringfence::detail::push(proxy_queue(port), port.stop,
                          {word[0], word[1], word[2], word[3], word[4], word[5]});
}

/// Comes between the fence and the signal: see gpu::flush_register.
RF_SIDE_INLINE void flush_hdp(const Connection& connection) {
  if (connection.hdp_flush != nullptr) write_flush_register(connection.hdp_flush);
}

/// The bytes of one put on a network connection, and the locators of their two places.
struct Put {
  uint64_t source;
  uint64_t target;
  uint32_t bytes;
};

/// After a fence: sets the counter `at` in the peer's inbox, once the bytes of `put` are there.
template <bool Network>
RF_SIDE_INLINE void put_and_signal(const Port& port, const Connection& connection, uint32_t queue,
                                   const Put& put, uint32_t at, uint32_t value) {
  if (is_remote<Network>(connection)) {
    push(port,
         NetworkRequest::put(connection.peer, queue, put.source, put.target, put.bytes, at, value));
  } else {
    flush_hdp(connection);
    store_relaxed(reinterpret_cast<uint32_t*>(connection.out + at), value);
  }
}

/// Sets such a counter, which publishes no bytes.
template <bool Network>
RF_SIDE_INLINE void signal(const Port& port, const Connection& connection, uint32_t queue,
                           uint32_t at, uint32_t value) {
  if (is_remote<Network>(connection)) {
    push(port, NetworkRequest::of(NetworkRequest::Kind::Credit, connection.peer, queue, at, value));
  } else {
    store_relaxed(reinterpret_cast<uint32_t*>(connection.out + at), value);
  }
}

/// Sets the counter `at` in this rank's own inbox, once the sources of the queue's earlier puts may
/// be used again. For a network connection.
RF_SIDE_INLINE void flush(const Port& port, const Connection& connection, uint32_t queue,
                          uint32_t at, uint32_t value) {
  push(port, NetworkRequest::of(NetworkRequest::Kind::Flush, connection.peer, queue, at, value));
}

/// Whether the window that a locator of this rank's names, if any, is still open. `windows` is
/// Port::windows.
RF_SIDE_INLINE bool is_open(const uint32_t* windows, uint64_t where) {
  return !locator::names_window(where) ||
         load_relaxed(&windows[locator::window_of(where)]) >> 1 == locator::generation_of(where);
}

/// The same, and all ranks of this node have mapped it.
RF_SIDE_INLINE bool is_mapped(const uint32_t* windows, uint64_t where) {
  return !locator::names_window(where) || load_relaxed(&windows[locator::window_of(where)]) ==
                                              window_state(locator::generation_of(where), true);
}

}  // namespace rf::RF_SIDE
