// One pair queue's part in a send or a receive, for kernels and the CPU alike. It never waits: its
// driver asks what can move, and moves it.
//
// A transfer is cut into stripes, which are dealt to the pair queues in turn, and a stripe into
// messages. Queue 0 compares headers: a receive before it takes any data, and a send if it sees the
// receive's header before it ends. On a network connection, every queue of a transfer that fills
// them all waits for its header; if both ends then offer a window, stripes go from buffer to
// buffer.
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
  /// On a mapped connection a move takes up to `most_messages`.
  RF_SIDE_INLINE PeerQueue(const Port& port, uint32_t queue, uint32_t most_messages)
      : port_(&port), queue_(queue), most_messages_(most_messages) {}

  [[nodiscard]] RF_SIDE_INLINE uint32_t number() const { return queue_; }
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

  /// `begin` must follow.
  RF_SIDE_INLINE void prepare(const PairTransfer& transfer, const PairCounts& counts) {
    transfer_ = transfer;
    counts_ = counts;
  }

  RF_SIDE_INLINE void begin() {
    left_in_stripe_ = transfer_.stripe_bytes;
    offset_ = queue_ * transfer_.stripe_bytes;
    const bool fills_all = remote() && size() > kBufferedNetworkBytes &&
                           size() >= layout().pair_queues * transfer_.stripe_bytes;
    if (Network) {
      if (!is_open(port_->windows, transfer_.exposed)) transfer_.exposed = locator::kStaged;
      offers_ = fills_all && locator::names_window(transfer_.exposed);
      peers_buffer_ = locator::kStaged;
      flushing_ = false;
    }
    if (fills_all) transfer_.buffered = false;
    posted_ = matched_ = transfer_.local || (queue_ != 0 && !fills_all);
    if (matched_) return;
    ++counts_.headers;
    if (!sends()) post();
  }

  /// Fills in the move if one can be made now. `moved` must then follow it.
  RF_SIDE_INLINE bool look(Move& move) {
    // The two looks are one trip to memory, if the header is judged only after both.
    const PeerHeader peers =
        matched_ ? PeerHeader{} : read_header(transfer_.connection, header(!sends()));
    const uint32_t message = counts_.messages;
    const bool more = offset_ < size();
    const uint32_t ready = more && !transfer_.local ? slots().ready_from(message, sends()) : 0;
    // A rank that has begun a receive is done with the headers of the sends before that one.
    if (!posted_ && peers.behind < kSendHeaders) post();
    if (peers.whole) match(peers);
    // A send goes ahead of the peer's header, into slots. A receive keeps its buffer as it is.
    if (!matched_ && (mismatched_ || !sends() || !posted_ || (Network && offers_))) return false;
    if (!more || (ready == 0 && !transfer_.local) || !knows_slots()) return false;
    const uint32_t messages = remote()          ? 1
                              : transfer_.local ? most_messages_
                                                : lesser(ready, most_messages_);
    const uint64_t left = lesser(left_in_stripe_, size() - offset_);
    moving_ = static_cast<uint32_t>(
        direct() ? left : lesser<uint64_t>(left, uint64_t{messages} * slots().slot_bytes()));
    std::byte* const own = transfer_.buffer + offset_;
    if (transfer_.local) {
      move = {own, transfer_.connection.out + offset_, moving_};
      return true;
    }
    acquire_polled();  // pairs with the peer's fence in `moved`
    move = {sends() ? own : slots().incoming(message), sends() ? slots().outgoing(message) : own,
            direct() || sends_from_buffer() ? 0 : moving_};
    return true;
  }

  /// Once the move's loads have returned, and its stores are ordered before this thread's fence.
  RF_SIDE_INLINE void moved() {
    if (!transfer_.local) {
      counts_.messages += remote() ? 1 : ceil_div(moving_, slots().slot_bytes());
      const uint32_t last = counts_.messages - 1;
      if (sends()) {
        fence_system();  // pairs with the peer's poll in `look`
        const uint64_t slot = slots().slot(last);
        slots().send(last, {sends_from_buffer() ? transfer_.exposed + offset_ : slot,
                            direct() ? peers_buffer_ + offset_ : slot, moving_});
        asm volatile("");  // or the two flags' stores become one, which tests/isa cannot judge
      } else {
        slots().release_loaded(last);
      }
    }
    advance();
    if (sends_from_buffer() && offset_ >= size()) {
      slots().start_flush(counts_.messages);
      flushing_ = true;
    }
  }

  /// Whether the transfer is over, and its buffer free.
  [[nodiscard]] RF_SIDE_INLINE bool finished() const {
    return (matched_ || (transfer_.buffered && posted_ && !mismatched_)) && offset_ >= size() &&
           !(Network && flushing_ && !slots().flushed(counts_.messages));
  }

 private:
  [[nodiscard]] RF_SIDE_INLINE const InboxLayout& layout() const { return port_->layout; }
  [[nodiscard]] RF_SIDE_INLINE uint64_t size() const { return transfer_.signature.bytes(); }
  [[nodiscard]] RF_SIDE_INLINE bool remote() const {
    return !transfer_.local && is_remote<Network>(transfer_.connection);
  }
  [[nodiscard]] RF_SIDE_INLINE SlotQueue<Network> slots() const {
    return SlotQueue<Network>::of_pair(*port_, transfer_.connection, queue_);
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
    if (!remote() || transfer_.connection.slot_bytes != 0) return true;
    Connection& connection = transfer_.connection;
    connection.slot_bytes = load_relaxed(&flags_in(connection.in, 0)->slot_bytes);
    return connection.slot_bytes != 0;
  }

  RF_SIDE_INLINE void post() {
    post_header<Network>(*port_, transfer_.connection, header(sends()), transfer_.signature,
                         Network && offers_ ? Offer::remote(transfer_.exposed) : Offer{},
                         sends() && !offers_ && size() != 0);
    posted_ = true;
  }

  RF_SIDE_INLINE void advance() {
    offset_ += moving_;
    left_in_stripe_ -= moving_;
    if (left_in_stripe_ != 0) return;
    left_in_stripe_ = transfer_.stripe_bytes;
    offset_ += (layout().pair_queues - 1) * transfer_.stripe_bytes;
  }

  RF_SIDE_INLINE void match(const PeerHeader& peers) {
    theirs_ = peers.signature;
    matched_ = theirs_ == transfer_.signature.counterpart();
    mismatched_ = !matched_;
    if (Network && offers_) peers_buffer_ = peers.offer.remote();
  }

  const Port* port_;
  uint32_t queue_;
  uint32_t most_messages_;
  PairTransfer transfer_{};
  PairCounts counts_{};
  Signature theirs_;
  uint64_t offset_ = 0;  ///< of the next message
  uint64_t peers_buffer_ = locator::kStaged;
  uint64_t left_in_stripe_ = 0;
  uint32_t moving_ = 0;  ///< bytes
  bool posted_ = false;
  bool matched_ = false;
  bool mismatched_ = false;
  bool offers_ = false;
  bool flushing_ = false;
};

}  // namespace rf::RF_SIDE
