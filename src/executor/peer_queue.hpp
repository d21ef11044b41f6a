// One pair queue's part in a send or a receive, for kernels and the CPU alike. It never waits: its
// driver asks what can move, and moves it.
//
// A transfer is cut into stripes of the layout's slot size, which are dealt to the pair queues in
// turn. Queue 0 compares headers. On a network connection, so does every queue of a transfer that
// fills them all; if both ends then offer a window, its stripes go from buffer to buffer.
#pragma once

#include "executor/call_header.hpp"
#include "executor/pair_transfer.hpp"
#include "transport/slot_queue.hpp"

namespace rf::RF_SIDE {

/// A copy for the driver to make. It has no bytes where the network makes it.
struct Move {
  std::byte* source;
  std::byte* target;
  uint32_t bytes;
};

template <bool Network>
class PeerQueue {
 public:
  RF_SIDE_INLINE PeerQueue(const Port& port, uint32_t queue) : port_(&port), queue_(queue) {}

  [[nodiscard]] RF_SIDE_INLINE const PairTransfer& transfer() const { return transfer_; }
  [[nodiscard]] RF_SIDE_INLINE bool sends() const {
    return transfer_.signature.collective() == Collective::Send;
  }
  [[nodiscard]] RF_SIDE_INLINE bool matched() const { return matched_; }
  /// Then `theirs` is the signature that the peer has posted, and nothing more moves.
  [[nodiscard]] RF_SIDE_INLINE bool mismatched() const { return mismatched_; }
  [[nodiscard]] RF_SIDE_INLINE const Signature& theirs() const { return theirs_; }
  /// With this transfer's headers and messages so far.
  [[nodiscard]] RF_SIDE_INLINE const PairCounts& counts() const { return counts_; }
  /// Whether the stripes go from buffer to buffer.
  [[nodiscard]] RF_SIDE_INLINE bool direct() const {
    return Network && peers_buffer_ != locator::kStaged;
  }

  RF_SIDE_INLINE void begin(const PairTransfer& transfer, const PairCounts& counts) {
    transfer_ = transfer;
    counts_ = counts;
    offset_ = uint64_t{queue_} * stripe_bytes();
    const bool fills_all = remote() && size() >= uint64_t{layout().pair_queues} * stripe_bytes();
    if (Network) {
      left_in_stripe_ = stripe_bytes();
      if (!is_open(port_->windows, transfer_.exposed)) transfer_.exposed = locator::kStaged;
      offers_ = fills_all && locator::names_window(transfer_.exposed);
      peers_buffer_ = locator::kStaged;
      flushing_ = false;
    }
    matched_ = transfer_.local != 0 || (queue_ != 0 && !fills_all);
    if (matched_) return;
    ++counts_.headers;
    post_header<Network>(*port_, transfer_.connection, header(sends()), transfer_.signature,
                         Network && offers_ ? Offer::remote(transfer_.exposed) : Offer{},
                         sends() && !offers_ && size() != 0);
  }

  /// Fills in the move if one can be made now. `moved` must then follow it.
  RF_SIDE_INLINE bool look(Move& move) {
    // The two looks are one trip to memory, if the header is judged only after both.
    const PeerHeader peers =
        matched_ ? PeerHeader{} : read_header(transfer_.connection, header(!sends()));
    const uint32_t message = counts_.messages;
    const bool ready =
        offset_ < size() &&
        (transfer_.local != 0 ||
         (sends() ? slots().room_for(message) : slots().arrival_of(message)).holds());
    if (peers.whole) match(peers);
    // A send goes ahead of the peer's header, into slots. A receive keeps its buffer as it is.
    if (!matched_ && (mismatched_ || !sends() || (Network && offers_))) return false;
    if (!ready || !knows_slots()) return false;
    std::byte* const own = transfer_.buffer + offset_;
    if (transfer_.local != 0) {
      move = {own, transfer_.connection.out + offset_, message_bytes()};
      return true;
    }
    acquire_polled();  // pairs with the peer's fence in `moved`
    move = {sends() ? own : slots().incoming(message), sends() ? slots().outgoing(message) : own,
            direct() || sends_from_buffer() ? 0 : message_bytes()};
    return true;
  }

  RF_SIDE_INLINE void moved() {
    const uint32_t bytes = message_bytes();
    if (remote() && !sends()) {
      slots().release_remote(counts_.messages++);
    } else if (transfer_.local == 0) {
      fence_system();  // pairs with the peer's poll in `look`
      const uint32_t message = counts_.messages++;
      const uint64_t slot = slots().slot(message);
      if (sends()) {
        slots().send(message, {sends_from_buffer() ? transfer_.exposed + offset_ : slot,
                               direct() ? peers_buffer_ + offset_ : slot, bytes});
      } else {
        slots().release(message);
      }
    }
    advance(bytes);
    if (sends_from_buffer() && offset_ >= size()) {
      slots().start_flush(counts_.messages);
      flushing_ = true;
    }
  }

  /// Whether the transfer is over, and its buffer free.
  [[nodiscard]] RF_SIDE_INLINE bool finished() const {
    return matched_ && offset_ >= size() &&
           !(Network && flushing_ && !slots().flushed(counts_.messages));
  }

 private:
  [[nodiscard]] RF_SIDE_INLINE const InboxLayout& layout() const { return port_->layout; }
  [[nodiscard]] RF_SIDE_INLINE uint32_t stripe_bytes() const { return layout().slot_bytes; }
  [[nodiscard]] RF_SIDE_INLINE uint64_t size() const { return transfer_.signature.bytes(); }
  [[nodiscard]] RF_SIDE_INLINE bool remote() const {
    return transfer_.local == 0 && is_remote<Network>(transfer_.connection);
  }
  [[nodiscard]] RF_SIDE_INLINE uint32_t slot_bytes() const {
    return remote() ? transfer_.connection.slot_bytes : stripe_bytes();
  }
  [[nodiscard]] RF_SIDE_INLINE SlotQueue<Network> slots() const {
    return {*port_, transfer_.connection, queue_, slot_bytes()};
  }
  [[nodiscard]] RF_SIDE_INLINE HeaderPlace header(bool of_send) const {
    return {of_send ? HeaderKind::Send : HeaderKind::Recv, queue_,
            layout().start + counts_.headers};
  }
  [[nodiscard]] RF_SIDE_INLINE bool sends_from_buffer() const {
    return remote() && sends() && transfer_.exposed != locator::kStaged &&
           (direct() || size() >= kLeastSentZeroCopy);
  }

  RF_SIDE_INLINE bool knows_slots() {
    if (!remote() || slot_bytes() != 0) return true;
    Connection& connection = transfer_.connection;
    connection.slot_bytes = load_relaxed(&flags_in(connection.in, 0)->slot_bytes);
    return connection.slot_bytes != 0;
  }

  /// A stripe, or as much of it as a smaller slot holds.
  [[nodiscard]] RF_SIDE_INLINE uint32_t message_bytes() const {
    uint32_t most = stripe_bytes();
    if (remote()) most = direct() ? left_in_stripe_ : lesser(left_in_stripe_, slot_bytes());
    return static_cast<uint32_t>(lesser<uint64_t>(most, size() - offset_));
  }

  RF_SIDE_INLINE void advance(uint32_t bytes) {
    offset_ += bytes;
    if (Network) {
      left_in_stripe_ -= bytes;
      if (left_in_stripe_ != 0) return;
      left_in_stripe_ = stripe_bytes();
    }
    offset_ += uint64_t{layout().pair_queues - 1} * stripe_bytes();
  }

  RF_SIDE_INLINE void match(const PeerHeader& peers) {
    theirs_ = peers.signature;
    matched_ = theirs_ == transfer_.signature.counterpart();
    mismatched_ = !matched_;
    if (Network && offers_) peers_buffer_ = peers.offer.remote();
  }

  const Port* port_;
  uint32_t queue_;
  PairTransfer transfer_{};
  PairCounts counts_{};
  Signature theirs_;
  uint64_t offset_ = 0;  ///< of the next message
  uint64_t peers_buffer_ = locator::kStaged;
  uint32_t left_in_stripe_ = 0;
  bool matched_ = false;
  bool mismatched_ = false;
  bool offers_ = false;
  bool flushing_ = false;
};

}  // namespace rf::RF_SIDE
