// Sends and receives. Each peer and direction is a peer queue that one thread watches, and the
// block moves whatever is ready, so no order among the peer queues can deadlock. Block b serves
// pair queue b.
#pragma once

#include "executor/gpu/call.hpp"
#include "executor/gpu/movers.hpp"

namespace rf::kernels {

inline constexpr uint32_t kMaxPeerQueues = kThreads;
static_assert(kMaxSendRecvPeers <= kMaxPeerQueues, "an AlltoAllv's send/receive has that many");

struct SendRecvMemory {
  Entry moves[kMaxPeerQueues][2];
  uint32_t ready[2];  ///< how many moves there are; turns alternate
  uint32_t state[2];  ///< what any peer queue has to say: see run_send_recv
};

/// The transfers with one peer in one direction.
class PeerQueue {
 public:
  RF_DEVICE PeerQueue(const Call& call, const Transfer* transfers)
      : call_(call), transfers_(transfers) {}

  [[nodiscard]] RF_DEVICE bool busy() const { return busy_; }
  [[nodiscard]] RF_DEVICE bool failed() const { return failed_; }

  /// Whether all that is left is one move, with a block of the peer's that is known to be running.
  [[nodiscard]] RF_DEVICE bool near_end() const {
    return matched_ && transfer_.next == 0 && call_.work.blocks == 1 &&
           transfer_.signature.bytes() <= layout().slot_bytes;
  }

  RF_DEVICE void begin(uint32_t index) {
    transfer_ = transfers_[index];
    busy_ = true;
    sends_ = transfer_.signature.collective() == Collective::Send;
    done_ = 0;
    matched_ = blockIdx.x != 0 || transfer_.local != 0;
    if (transfer_.local != 0) return;
    message_ = static_cast<uint32_t>(layout().start) + count();
    if (matched_) return;
    header_ = ++pair().headers[sends_ ? 0 : 1];
    post_header(transfer_.link, sends_ ? HeaderKind::Send : HeaderKind::Recv,
                layout().start + header_, transfer_.signature, 0, 0);
  }

  /// Fills in the move if one can be made now.
  RF_DEVICE bool look(Entry& source, Entry& target) {
    if (!matched_) match();
    const uint64_t at = offset();
    if (failed_ || at >= transfer_.signature.bytes()) return false;
    const LinkEnds& link = transfer_.link;
    const auto bytes = static_cast<uint32_t>(
        lesser<uint64_t>(layout().slot_bytes, transfer_.signature.bytes() - at));
    source = target = {transfer_.buffer + at, bytes, Place::Link, Form::Raw, 0, Keep::Normal};
    if (transfer_.local != 0) {
      target.at = link.out + at;
      return true;
    }
    const Flags* flags = flags_in(link.in, blockIdx.x);
    const uint32_t seen = sends_ ? poll(&flags->drained) + kSlotsPerLink : poll(&flags->filled);
    if (static_cast<int32_t>(seen - message_) <= 0) return false;
    acquire_polled();  // pairs with the peer's fence in `moved`
    if (sends_) {
      target.at = link.out + layout().slot_at(blockIdx.x, message_);
      store_relaxed(&flags_in(link.out, blockIdx.x)->bytes[message_ % kSlotsPerLink], bytes);
    } else {
      source.at = link.in + layout().slot_at(blockIdx.x, message_);
    }
    return true;
  }

  RF_DEVICE void moved() {
    ++done_;
    wait_ = {};
    if (transfer_.local != 0) return;
    fence_system();  // pairs with the peer's poll in `look`
    Flags* flags = flags_in(transfer_.link.out, blockIdx.x);
    flush(transfer_.link);
    store_relaxed(sends_ ? &flags->filled : &flags->drained, ++message_);
  }

  /// Returns the transfer to begin now, or 0.
  RF_DEVICE uint32_t end_turn(bool has_moved) {
    if (matched_ && offset() >= transfer_.signature.bytes()) {
      if (transfer_.local == 0) count() = message_ - static_cast<uint32_t>(layout().start);
      busy_ = false;
      wait_ = {};
      return transfer_.next;
    }
    if (!has_moved && !failed_) {
      const Fault fault = wait_.look(*call_.work.state, call_.context(), transfer_.link.peer,
                                     matched_ ? Wait::For::Data : Wait::For::Header);
      if (fault != Fault::None) fail(fault, {});
    }
    return 0;
  }

 private:
  [[nodiscard]] RF_DEVICE const InboxLayout& layout() const { return call_.context().layout; }
  [[nodiscard]] RF_DEVICE PairState& pair() const {
    return reinterpret_cast<PairState*>(call_.work.state + 1)[transfer_.link.peer];
  }
  [[nodiscard]] RF_DEVICE uint32_t& count() const {
    Counts& counts = pair().counts[blockIdx.x];
    return sends_ ? counts.sent : counts.received;
  }
  [[nodiscard]] RF_DEVICE uint64_t offset() const {
    return (uint64_t{done_} * layout().pair_queues + blockIdx.x) * layout().slot_bytes;
  }

  RF_DEVICE void match() {
    const PeerHeader header = read_header(
        transfer_.link, sends_ ? HeaderKind::Recv : HeaderKind::Send, layout().start + header_);
    if (!header.whole) return;
    matched_ = header.signature == transfer_.signature.counterpart();
    if (!matched_) fail(Fault::Mismatch, header.signature);
  }

  RF_DEVICE void fail(Fault fault, const Signature& theirs) {
    report(*call_.work.state, {fault, transfer_.link.peer, header_, transfer_.signature, theirs});
    failed_ = true;
  }

  const Call& call_;
  const Transfer* transfers_;
  Transfer transfer_{};
  Wait wait_;
  uint64_t header_ = 0;
  uint32_t message_ = 0;
  uint32_t done_ = 0;
  bool busy_ = false;
  bool sends_ = false;
  bool matched_ = false;
  bool failed_ = false;
};

RF_DEVICE void make_moves(const Call& call, const SendRecvMemory& memory, uint32_t moves) {
  const uint32_t most = piece_bytes(Action::Spread, 1);
  const uint32_t pieces = moves * ceil_div(call.context().layout.slot_bytes, most);
  for (uint32_t i = wave(); i < pieces; i += blockDim.x / wave_size()) {
    const Entry* move = memory.moves[i % moves];
    const uint32_t begin = i / moves * most;
    if (begin >= move->bytes) continue;
    const Piece piece{move, move + 1, 1, 1, begin, lesser(most, move->bytes - begin)};
    if ((low_bits(move[0].at) | low_bits(move[1].at) | piece.bytes) % kPack == 0) {
      spread_aligned(piece);
    } else {
      GeneralMover(piece, Action::Spread, false).run<Serves::All>(Arithmetic(Reduction{}));
    }
  }
}

/// Every thread of the block calls.
RF_DEVICE void run_send_recv(const Call& call, const Transfer* transfers, SendRecvMemory& memory) {
  constexpr uint32_t kBusy = 1;
  constexpr uint32_t kFailed = 2;
  constexpr uint32_t kNotNearEnd = 4;
  PeerQueue mine(call, transfers);
  if (threadIdx.x == 0) memory.ready[0] = memory.state[0] = 0;
  __syncthreads();
  bool begins = threadIdx.x < call.work.program_words;
  uint32_t next = threadIdx.x;
  for (uint32_t turn = 0;; turn ^= 1) {
    if (begins) mine.begin(next);
    Entry source{};
    Entry target{};
    const bool moves = mine.busy() && mine.look(source, target);
    if (moves) {
      Entry* move = memory.moves[atomicAdd(&memory.ready[turn], 1U)];
      move[0] = source;
      move[1] = target;
    }
    __syncthreads();
    if (threadIdx.x == 0) memory.ready[turn ^ 1] = memory.state[turn ^ 1] = 0;
    if (memory.ready[turn] != 0) {
      make_moves(call, memory, memory.ready[turn]);
      fence_block();  // with the barrier, pairs with the fence in PeerQueue::moved
      __syncthreads();
    }
    if (moves) mine.moved();
    next = mine.busy() ? mine.end_turn(moves) : 0;
    begins = next != 0;
    if (mine.busy() || begins) {
      atomicOr(&memory.state[turn], mine.failed()                ? kFailed
                                    : begins || !mine.near_end() ? kBusy | kNotNearEnd
                                                                 : kBusy);
    }
    __syncthreads();
    if ((memory.state[turn] & ~kNotNearEnd) != kBusy) break;
    if (memory.state[turn] == kBusy) call.admit_next();
  }
}

/// The same, for the Transfers of the Work's SendRecvList.
RF_DEVICE void run_listed_send_recv(const Call& call, SendRecvMemory& memory) {
  auto* list = reinterpret_cast<SendRecvList*>(const_cast<uint64_t*>(call.work.program));
  run_send_recv(call, reinterpret_cast<const Transfer*>(list + 1), memory);
  if (threadIdx.x == 0) store_relaxed(&list->finished[blockIdx.x], 1U);  // its reads are long over
}

}  // namespace rf::kernels
