// What every path of the kernels shares: how a call starts and ends, bounded waits, and headers.
#pragma once

#include "executor/call_header.hpp"
#include "executor/gpu/arithmetic.hpp"
#include "executor/gpu/work.hpp"
#include "transport/slot_queue.hpp"

namespace rf::kernels {

/// Shared memory allows no constructor, so this holds a T without running one.
template <class T>
struct Uninitialized {
  alignas(16) uint64_t words[(sizeof(T) + 7) / 8];
  RF_DEVICE T& get() { return *reinterpret_cast<T*>(words); }
};

/// The part of shared memory that every path has.
struct Common {
  Context context;
  uint64_t calls;  ///< BlockState's, as the launch found them
  uint64_t works;
  mutable uint32_t faulted;  ///< this block has left the Work undone; read after a barrier
  Arithmetic arithmetic;     ///< read where it is used, so that it holds no registers meanwhile
};

/// One Work, as a thread sees it.
struct Call {
  const Work& work;
  const Common& common;
  uint64_t number;  ///< of its header
  uint32_t block;   ///< the Work's, which is the launch's unless that has fewer
  bool ends_launch = true;

  /// Lets the stream's next kernel start its launch, once every block has said so. It may take room
  /// on the GPU, so every block that this one still waits for must be running, and the end near.
  RF_DEVICE void admit_next() const {
    if (ends_launch) admit_next_kernel();
  }
  [[nodiscard]] RF_DEVICE const Context& context() const { return common.context; }
  [[nodiscard]] RF_DEVICE const Connection& link(uint32_t i) const { return context().links[i]; }
  [[nodiscard]] RF_DEVICE const Port& port() const { return context().port; }
  [[nodiscard]] RF_DEVICE HeaderPlace header() const { return {HeaderKind::Call, 0, number}; }
  /// This block's queue on a link.
  template <bool Network>
  [[nodiscard]] RF_DEVICE SlotQueue<Network> channel(uint32_t i) const {
    return SlotQueue<Network>::of_channel(port(), link(i), block);
  }
  [[nodiscard]] RF_DEVICE const Arithmetic& arithmetic() const { return common.arithmetic; }
  /// As messages count calls.
  [[nodiscard]] RF_DEVICE uint64_t ordinal() const {
    return number - port().layout.start + load_relaxed(&work.state->blocks[blockIdx.x].fused);
  }
};

RF_DEVICE Keep keep_buffer(const Work& work, bool target) {
  return static_cast<Keep>(work.keep >> (target ? 2 : 0) & 1);
}

RF_DEVICE Arithmetic arithmetic_of(const Work& work, uint32_t ranks, bool for_slots) {
  uint64_t scalar = work.scalar;
  if (work.scalar_in_memory) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(scalar);
    scalar = 0;
#pragma unroll 1
    for (uint32_t i = size_of(work.signature.type()); i-- > 0;) scalar = scalar << 8 | bytes[i];
  }
  Arithmetic arithmetic({work.signature.type(), work.signature.op(), ranks, scalar});
  if (for_slots) arithmetic.find_identity();
  return arithmetic;
}

/// All loads are independent, so this costs one trip to memory. A barrier must follow. One thread
/// calls `meanwhile`.
template <class Meanwhile>
RF_DEVICE void load_context(const Work& work, Common& common, Meanwhile meanwhile) {
  const auto* from = reinterpret_cast<const uint64_t*>(&work.state->context);
  auto* to = reinterpret_cast<uint64_t*>(&common.context);
  const uint32_t words = (offsetof(Context, links) + work.links * sizeof(Connection)) / 8;
  const BlockState& mine = work.state->blocks[blockIdx.x];
  if (threadIdx.x == blockDim.x - 1) {
    const Pack counters = load(reinterpret_cast<const std::byte*>(&mine));
    meanwhile();
    common.calls = counters.half(0);
    common.works = counters.half(1);
    common.faulted = 0;
  }
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < words; i += blockDim.x) to[i] = load_relaxed(from + i);
}

/// The same, with the arithmetic.
RF_DEVICE void load_common(const Work& work, Common& common, bool for_slots = false) {
  load_context(work, common, [&]() RF_INLINE {
    common.arithmetic = arithmetic_of(work, work.state->context.ranks, for_slots);
  });
}

/// Starts in wave `first`, so that these loads don't wait behind those of the waves before it.
RF_DEVICE void copy_program(const uint64_t* from, uint32_t words, uint64_t* to, uint32_t first) {
  const uint32_t skipped = first * 32;
#pragma unroll 1
  for (uint32_t i = threadIdx.x + (threadIdx.x < skipped ? blockDim.x : 0) - skipped; i < words;
       i += blockDim.x) {
    to[i] = from[i];
  }
}

/// Ends a launch of `works` Works, `calls` of them collectives. Every thread calls, after end_work.
RF_DEVICE void leave(const Work& work, const Common& common, uint32_t calls, uint32_t works) {
  admit_next_kernel();
  const uint32_t block = blockIdx.x + threadIdx.x * gridDim.x;
  if (block >= kBlocks) return;
  BlockState& state = work.state->blocks[block];
  store(reinterpret_cast<std::byte*>(&state), Pack::of(common.calls + calls, common.works + works));
  if (!work.counted) return;
  fence_device();  // pairs with the gate's poll
  atomicAdd(&state.over, works);
}

/// Fails this rank. The first report is the one that the host gets.
RF_DEVICE void report(State& state, const FaultReport& fault) {
  const uint32_t was = atomicCAS(&state.context.failed, 0U, 1U);
  // It orders nothing. The first to fail may have been a user's kernel, which doesn't know of it.
  if (was != Context::kClosed) atomicOr(&state.dealt, State::kNoMore);
  if (was != 0) return;
  Status& status = *state.context.status;
  // Word by word: a copy of the whole would go through scratch memory on AMD.
  status.report = {fault.fault,
                   fault.peer,
                   fault.call,
                   {fault.mine.count, fault.mine.kind},
                   {fault.theirs.count, fault.theirs.kind}};
  fence_system();  // pairs with the watchdog's acquire of `reported`
  store_relaxed(&status.reported, 1U);
}

RF_DEVICE void report(const Call& call, Fault fault, int peer, const Signature& theirs = {}) {
  call.common.faulted = 1;
  report(*call.work.state, {fault, peer, call.ordinal(), call.work.signature, theirs});
}

RF_DEVICE void note_stall(Status& status, uint64_t call, const Signature& signature) {
  store_relaxed(&status.stalled[2], signature.kind);
  store_relaxed(&status.stalled[1], signature.count);
  store_relaxed(&status.stalled[0], call + 1);
}

/// Bounds one wait. The flags that it reads order nothing.
class Wait {
 public:
  /// A wait for data lasts a little longer than one for a header, whose peer is the likelier
  /// culprit.
  enum class For : uint8_t { Header, Data };

  /// Call it after each look that found nothing. On anything but None the wait must end.
  template <class OnStall>
  RF_DEVICE Fault look(State& state, const Context& context, int peer, For what, OnStall on_stall) {
    if (++looks_ % kLooksPerCheck != 0) return Fault::None;
    if (load_relaxed(&state.context.failed) != 0) return Fault::Stopped;
    if (looks_ == kLooksPerCheck && since_ == 0) {
      since_ = now();
      return Fault::None;
    }
    if (load_relaxed(&context.status->stop) != 0) return Fault::Stopped;
    const uint64_t waited = now() - since_;
    const uint64_t stall = Status::kStallMs * context.ticks_per_ms;
    if (waited > stall && peer >= 0) {
      on_stall(*context.status);
      const float ms = static_cast<float>(waited) / static_cast<float>(context.ticks_per_ms);
      store_relaxed(&context.status->stalls[peer % Status::kStalls],
                    Status::stall(static_cast<uint64_t>(ms), peer));
    }
    const uint64_t limit = context.timeout_ticks + (what == For::Data ? 2 * stall : 0);
    return waited > limit ? Fault::Timeout : Fault::None;
  }

  /// For a wait on this rank's own blocks.
  RF_DEVICE Fault look(State& state, const Context& context) {
    return look(state, context, -1, For::Data, [](Status& /*status*/) RF_INLINE {});
  }

  /// Looks, and reports the fault.
  RF_DEVICE bool gives_up(const Call& call, int peer, For what) {
    const Fault fault = look(
        *call.work.state, call.context(), peer, what,
        [&](Status& status) RF_INLINE { note_stall(status, call.ordinal(), call.work.signature); });
    if (fault != Fault::None) report(call, fault, peer);
    return fault != Fault::None;
  }

 private:
  static constexpr uint32_t kLooksPerCheck = 64;
  uint32_t looks_ = 0;
  uint64_t since_ = 0;
};

/// One wave tells every neighbour of this call.
template <bool Network>
RF_DEVICE void post_headers(const Call& call, const Offer& local = {}, const Offer& remote = {}) {
#pragma unroll 1
  for (uint32_t i = lane(); i < call.work.links; i += wave_size()) {
    const bool far = is_remote<Network>(call.link(i));
    post_header<Network>(call.port(), call.link(i), call.header(), call.work.signature,
                         {far ? remote.first : local.first, far ? remote.second : local.second},
                         call.work.sends_first);
  }
}

/// One wave waits until `ready(link)` holds for the first `links` at once. `ready` may report a
/// fault and set its second argument, which ends the wait. Returns whether all went well, to every
/// lane.
template <class Ready>
RF_DEVICE bool await_links(const Call& call, uint32_t links, Wait::For what, Ready ready) {
  for (Wait wait;;) {
    bool failed = false;
    int late = -1;
    // Each turn looks at every link, so that a late peer doesn't hide another's mismatch or Quit.
#pragma unroll 1
    for (uint32_t i = lane(); i < links; i += wave_size()) {
      if (!ready(i, failed)) late = call.link(i).peer;
    }
    if (late >= 0 && !failed) failed = wait.gives_up(call, late, what);
    if (any(failed)) return false;
    if (!any(late >= 0)) return true;
    pause();
  }
}

RF_DEVICE bool matches(const Call& call, uint32_t link, const PeerHeader& header) {
  if (header.signature == call.work.signature) return true;
  report(call, Fault::Mismatch, call.link(link).peer, header.signature);
  return false;
}

/// One wave waits for every neighbour's header, and compares it with this call.
RF_DEVICE bool check_headers(const Call& call) {
  return await_links(call, call.work.links, Wait::For::Header, [&](uint32_t link, bool& failed) {
    const PeerHeader header = read_header(call.link(link), call.header());
    if (header.whole && !matches(call, link, header)) failed = true;
    return header.whole;
  });
}

}  // namespace rf::kernels
