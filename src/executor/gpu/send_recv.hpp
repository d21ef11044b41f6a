// Sends and receives. Each peer and direction is a peer queue that one thread watches, and the
// block moves whatever is ready, so no order among the peer queues can deadlock. Block b serves
// pair queue b, and in a launch with fewer blocks than queues, further ones with further threads.
#pragma once

#include "executor/gpu/call.hpp"
#include "executor/gpu/copy_piece.hpp"
#include "executor/peer_queue.hpp"

namespace rf::kernels {

inline constexpr uint32_t kMaxPeerQueues = kThreads;
static_assert(kMaxSendRecvPeers <= kMaxPeerQueues, "an AlltoAllv's send/receive has that many");

struct SendRecvMemory {
  Entry moves[kMaxPeerQueues][2];
  uint32_t ready[2];  ///< how many moves there are; turns alternate
  uint32_t longest[2];
  uint32_t state[2];  ///< what any peer queue has to say: see run_send_recv
};

/// Takes a PeerQueue through the transfers with one peer in one direction, and bounds its waits.
template <bool Network>
class PeerWatcher {
 public:
  RF_DEVICE PeerWatcher(const Call& call, uint32_t queue)
      : call_(call), queue_(call.port(), queue, kGpuPairSlots / 2) {}

  [[nodiscard]] RF_DEVICE bool busy() const { return busy_; }
  [[nodiscard]] RF_DEVICE bool sends() const { return queue_.sends(); }
  [[nodiscard]] RF_DEVICE bool failed() const { return failed_; }

  /// Whether all that is left is one move, with a block of the peer's that is known to be running.
  [[nodiscard]] RF_DEVICE bool near_end() const {
    return queue_.matched() && transfer().next == 0 && call_.work.blocks == 1 &&
           transfer().signature.bytes() <= kShortBytes;
  }

  /// It needs nothing of the Context, so its loads can be on their way beside that one's.
  RF_DEVICE void prepare(const PairTransfer& next) {
    counts_ = reinterpret_cast<PairCounts*>(call_.work.state + 1) + queue_.number() +
              pair_counts_before(call_.work.variants, next.connection.peer,
                                 next.signature.collective() == Collective::Send);
    queue_.prepare(next, *counts_);
  }
  RF_DEVICE void begin() {
    busy_ = true;
    queue_.begin();
  }

  /// Fills in the move if one can be made now.
  RF_DEVICE bool look(Move& move) {
    const bool moves = queue_.look(move);
    if (queue_.mismatched()) fail(Fault::Mismatch, queue_.theirs());
    return moves;
  }

  RF_DEVICE void moved() {
    wait_ = {};
    queue_.moved();
  }

  /// Returns the transfer to begin now, or 0.
  RF_DEVICE uint32_t end_turn(bool has_moved) {
    if (queue_.finished()) {
      *counts_ = queue_.counts();
      busy_ = false;
      wait_ = {};
      return transfer().next;
    }
    if (!has_moved && !failed_) {
      const Fault fault = wait_.look(
          *call_.work.state, call_.context(), transfer().connection.peer,
          queue_.matched() ? Wait::For::Data : Wait::For::Header,
          [&](Status& status) RF_INLINE { note_stall(status, 0, transfer().signature); });
      if (fault != Fault::None) fail(fault, {});
    }
    return 0;
  }

 private:
  static constexpr uint64_t kShortBytes = 64 << 10;

  [[nodiscard]] RF_DEVICE const PairTransfer& transfer() const { return queue_.transfer(); }

  RF_DEVICE void fail(Fault fault, const Signature& theirs) {
    report(*call_.work.state, {fault, transfer().connection.peer, 0, transfer().signature, theirs});
    call_.common.faulted = 1;
    failed_ = true;
  }

  const Call& call_;
  PeerQueue<Network> queue_;
  PairCounts* counts_ = nullptr;
  Wait wait_;
  bool busy_ = false;
  bool failed_ = false;
};

RF_DEVICE void make_moves(const SendRecvMemory& memory, uint32_t turn) {
  const uint32_t most = kDepth * wave_size() * kPack;
  const uint32_t moves = memory.ready[turn];
  const uint32_t packs = round_up(ceil_div(memory.longest[turn], kPack), wave_size());
  // A short call's time goes by its instructions, of which a Pack for each thread takes the fewest.
  if (moves * packs <= blockDim.x) {
    const Entry* move = memory.moves[threadIdx.x / packs];
    const uint32_t at = threadIdx.x % packs * kPack;
    if (threadIdx.x < moves * packs && at < move->bytes) {
      const uint32_t bytes = lesser(kPack, move->bytes - at);
      if ((low_bits(move[0].at) | low_bits(move[1].at) | bytes) % kPack == 0) {
        store(move[1].at + at, load(move[0].at + at));
      } else {
        store_bytes(move[1].at + at, load_bytes(move[0].at + at, bytes), bytes);
      }
    }
    return;
  }
  const uint32_t pieces = moves * ceil_div(memory.longest[turn], most);
  for (uint32_t i = wave(); i < pieces; i += blockDim.x / wave_size()) {
    const Entry* move = memory.moves[i % moves];
    const Entry source = at_once(move[0]);
    const Entry target = at_once(move[1]);
    const uint32_t begin = i / moves * most;
    if (begin >= source.bytes) continue;
    const Piece piece{move, move + 1, 1, 1, begin, lesser(most, source.bytes - begin)};
    const bool aligned = (low_bits(source.at) | low_bits(target.at)) % kPack == 0;
    copy_piece(piece, source, target, aligned ? Fit::Aligned : Fit::Skewed, nullptr);
  }
}

/// After load_common, for which it has the barrier. Every thread of the block calls.
template <bool Network>
RF_DEVICE void run_send_recv(const Call& call, const PairTransfer* transfers,
                             SendRecvMemory& memory) {
  constexpr uint32_t kBusy = 1;
  constexpr uint32_t kFailed = 2;
  constexpr uint32_t kNotNearEnd = 4;
  const uint32_t queue = blockIdx.x + threadIdx.x / call.work.program_words * gridDim.x;
  PeerWatcher<Network> mine(call, queue);
  if (threadIdx.x == 0) memory.ready[0] = memory.longest[0] = memory.state[0] = 0;
  bool begins = queue < call.work.blocks;
  if (begins) mine.prepare(transfers[threadIdx.x % call.work.program_words]);
  __syncthreads();
  if (call.context().failed != 0) return;
  for (uint32_t turn = 0;; turn ^= 1) {
    if (begins) mine.begin();
    Move move{};
    const bool moves = mine.busy() && mine.look(move);
    if (moves && move.bytes != 0) {
      Entry* entries = memory.moves[atomicAdd(&memory.ready[turn], 1U)];
      const Keep own = keep_buffer(call.work, !mine.sends());
      entries[0] = {move.source, move.bytes, Place::Link,
                    Form::Raw,   0,          mine.sends() ? own : Keep::Normal};
      entries[1] = {move.target, move.bytes, Place::Link,
                    Form::Raw,   0,          mine.sends() ? Keep::Normal : own};
      atomicMax(&memory.longest[turn], move.bytes);
    }
    __syncthreads();
    if (threadIdx.x == 0)
      memory.ready[turn ^ 1] = memory.longest[turn ^ 1] = memory.state[turn ^ 1] = 0;
    if (memory.ready[turn] != 0) {
      make_moves(memory, turn);
      fence_block();  // with the barrier, pairs with the fence in PeerQueue::moved
      __syncthreads();
    }
    if (moves) mine.moved();
    const uint32_t next = mine.busy() ? mine.end_turn(moves) : 0;
    begins = next != 0;
    if (begins) mine.prepare(transfers[next]);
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

/// The same, for the Transfers of the Work's List.
template <bool Network>
RF_DEVICE void run_listed_send_recv(const Call& call, SendRecvMemory& memory) {
  auto* list = reinterpret_cast<List*>(const_cast<uint64_t*>(call.work.program));
  run_send_recv<Network>(call, reinterpret_cast<const PairTransfer*>(list + 1), memory);
  const uint32_t queue = blockIdx.x + threadIdx.x * gridDim.x;
  if (queue < call.work.blocks) store_relaxed(&list->finished[queue], 1U);  // its reads are over
}

}  // namespace rf::kernels
