// How a block enters and leaves a call whose buffers peers may use zero-copy.
// `presence` in transport/inbox.hpp explains the handshake.
#pragma once

#include "executor/gpu/tasks.hpp"

namespace rf::kernels {

enum class Entrance : uint8_t { ZeroCopy, Staged, Failed };

struct ZeroCopyMemory {
  uint64_t words[kZeroCopyWords];       ///< on one node the program, which has one step or none
  uint64_t locators[kMaxNodeRanks][2];  ///< of each link's send and receive buffer
  Chunks chunks;
  uint32_t pieces;
  uint32_t stands;  ///< in block 0: which of its offers do
  Entrance entrance;
  bool missed_quit;
  bool cut_short;  ///< the rank has failed, so some pieces may be left undone

  [[nodiscard]] RF_DEVICE const Program& program() const {
    return *reinterpret_cast<const Program*>(words);
  }
  [[nodiscard]] RF_DEVICE const Operand* operands() const {
    return reinterpret_cast<const Operand*>(program().instructions() + 1);
  }
};

RF_DEVICE uint64_t* presence_in(const Call& call, std::byte* inbox) {
  return &flags_in(inbox, call.context().port.layout.pair_queues + call.block)->presence;
}

RF_DEVICE void say(const Call& call, uint64_t presence) {
#pragma unroll 1
  for (uint32_t i = lane(); i < call.work.local_links; i += wave_size()) {
    flush_hdp(call.link(i));
    store_relaxed(presence_in(call, call.link(i).out), presence);
  }
}

RF_DEVICE bool has_quit(const Call& call, uint32_t link, uint64_t seen) {
  if (seen == presence::kQuit) report(call, Fault::PeerQuit, call.link(link).peer);
  return seen == presence::kQuit;
}

// State::offer is a call's number above kKnown and the bits of the offers that stand.
inline constexpr uint32_t kLocalOffer = 1;
inline constexpr uint32_t kRemoteOffer = 2;
inline constexpr uint32_t kKnown = 4;

RF_DEVICE bool is_about(uint64_t offer, const Call& call) {
  return (offer & ~uint64_t{kLocalOffer | kRemoteOffer}) == (call.number << 3 | kKnown);
}

/// Windows may be mapped or withdrawn while the blocks are starting, so one thread of block 0 looks
/// for all of them. A barrier must follow.
template <bool Network>
RF_DEVICE void judge_offers(const Work& work, uint32_t block, ZeroCopyMemory& memory) {
  if (block != 0 || threadIdx.x != blockDim.x - 2) return;
  const uint32_t* windows = work.state->own_windows;
  uint32_t stands = 0;
  if (work.zero_copy != nullptr) {
    const bool input = is_mapped(windows, work.offered.locators[0]);
    const bool output = is_mapped(windows, work.offered.locators[1]);
    stands = input && output ? kLocalOffer : 0;
  }
  if (Network && work.lends && is_open(windows, work.offered.remote)) stands |= kRemoteOffer;
  memory.stands = stands;
}

/// One wave of block 0 posts the call's headers.
template <bool Network>
RF_DEVICE void post_offer(const Call& call, const ZeroCopyMemory& memory) {
  const Work& work = call.work;
  const uint32_t stands = memory.stands;
  if ((work.zero_copy != nullptr || (Network && work.lends)) && lane() == 0) {
    store_relaxed(&work.state->offer, call.number << 3 | kKnown | stands);
  }
  const bool local = (stands & kLocalOffer) != 0;
  post_headers<Network>(call,
                        {local ? work.offered.locators[0] : locator::kStaged,
                         local ? work.offered.locators[1] : locator::kStaged},
                        Offer::remote(Network && (stands & kRemoteOffer) != 0 ? work.offered.remote
                                                                              : locator::kStaged));
}

/// One wave. Returns whether a peer has quit too early to have heard it.
RF_DEVICE bool say_entered(const Call& call) {
  say(call, presence::entered(call.number));
  fence_total();  // pairs with the one in a peer's quit
  bool missed = false;
#pragma unroll 1
  for (uint32_t i = lane(); i < call.work.local_links; i += wave_size()) {
    missed |= load_relaxed(presence_in(call, call.link(i).in)) == presence::kQuit;
  }
  return any(missed);
}

/// One wave checks the headers, and waits until the peers that offer their buffers have entered.
RF_DEVICE Entrance await_entrances(const Call& call, ZeroCopyMemory& memory) {
  const bool well =
      await_links(call, call.work.local_links, Wait::For::Header, [&](uint32_t i, bool& failed) {
        const Connection& link = call.link(i);
        const PeerHeader header = read_header(link, call.header());
        const uint64_t seen = poll(presence_in(call, link.in));
        const uint64_t offer = load_relaxed(&call.work.state->offer);
        if ((header.whole && !matches(call, i, header)) || has_quit(call, i, seen)) failed = true;
        const bool withdrawn = (offer & kLocalOffer) == 0;
        memory.locators[i][0] = withdrawn ? locator::kStaged : header.offer.first;
        memory.locators[i][1] = header.offer.second;
        return header.whole && is_about(offer, call) &&
               (header.offer.first == locator::kStaged ||
                presence::reached(seen, presence::entered(call.number)));
      });
  if (!well) return Entrance::Failed;
  acquire_polled();  // the peers' buffers are as their streams left them
  sync_wave();
  bool staged = false;
#pragma unroll 1
  for (uint32_t i = lane(); i < call.work.local_links; i += wave_size()) {
    staged |= memory.locators[i][0] == locator::kStaged;
  }
  return any(staged) ? Entrance::Staged : Entrance::ZeroCopy;
}

/// Null unless all `bytes` of the peer's buffer lie in a window.
RF_DEVICE std::byte* find_buffer(const Call& call, uint32_t link, uint64_t where, uint64_t bytes) {
  const Window* windows = call.context().windows;
  if (windows == nullptr) return reinterpret_cast<std::byte*>(where);
  // The host writes the table while kernels run, so it mustn't come from a cache.
  const Pack entry = load_packet(
      reinterpret_cast<const std::byte*>(windows + link * kMaxWindows + locator::window_of(where)));
  return locator::inside({reinterpret_cast<std::byte*>(entry.half(0)), entry.half(1)}, where,
                         bytes);
}

/// One wave makes the call's only task. False if a peer's locator is bad.
template <Serves Calls>
RF_DEVICE bool make_task(const Call& call, ZeroCopyMemory& memory, Task& task) {
  const Work& work = call.work;
  if (memory.program().steps == 0) {
    if (lane() == 0) memory.pieces = 0;
    return true;
  }
  const Instruction step = memory.program().instructions()[0];
  const uint64_t input_bytes = work.signature.input_bytes(call.context().ranks);
  const uint64_t output_bytes = work.signature.output_bytes(call.context().ranks);
  auto* const input = const_cast<std::byte*>(work.input);
  std::byte* const output = work.output;
  bool skewed = false;
  bool bad = false;
#pragma unroll 1
  for (uint32_t i = lane(); i < step.sources + step.targets; i += wave_size()) {
    const Operand operand = memory.operands()[i];
    const bool target = operand.is_target;
    std::byte* at = target ? output : input;
    if (operand.place == Place::PeerInput || operand.place == Place::PeerOutput) {
      at = find_buffer(call, operand.link, memory.locators[operand.link][target ? 1 : 0],
                       target ? output_bytes : input_bytes);
      if (at == nullptr) report(call, Fault::BadBuffer, call.link(operand.link).peer);
      bad |= at == nullptr;
    }
    at += operand.chunk * work.offered.chunk_bytes;
    skewed |= low_bits(at) % kPack != 0;
    task.entries[i] = {at, 0, operand.place, operand.form, operand.link, keep_buffer(work, target)};
  }
  const uint32_t pieces = describe<Calls>(
      work, task, step, any(skewed) ? Fit::Skewed : Fit::Aligned, work.offered.chunk_bytes, false);
  if (lane() == 0) {
    memory.pieces = pieces;
    memory.chunks = Chunks::of(work.signature, work.offered.chunk_bytes);
  }
  return !any(bad);
}

/// On several nodes, one wave turns the peers' locators into addresses. False if one is bad.
RF_DEVICE bool find_buffers(const Call& call, ZeroCopyMemory& memory) {
  const Signature& signature = call.work.signature;
  const uint32_t ranks = call.context().ranks;
  bool bad = false;
#pragma unroll 1
  for (uint32_t i = lane(); i < 2 * call.work.local_links; i += wave_size()) {
    const int peer = call.link(i / 2).peer;
    const bool output = i % 2 == 1;
    if (!(output ? signature.has_output(peer) : signature.has_input(peer))) continue;
    uint64_t& where = memory.locators[i / 2][i % 2];
    where = reinterpret_cast<uintptr_t>(find_buffer(
        call, i / 2, where, output ? signature.output_bytes(ranks) : signature.input_bytes(ranks)));
    if (where == 0) report(call, Fault::BadBuffer, peer);
    bad |= where == 0;
  }
  return !any(bad);
}

/// One wave waits until no peer touches this rank's buffers. A peer that has entered is either at
/// work, or still waiting and about to see the Quit. So only a dead one uses up the grace, which
/// allows 20 GB/s for its share of the work.
RF_DEVICE void quit(const Call& call) {
  const Context& context = call.context();
  call.common.faulted = 1;
  say(call, presence::kQuit);
  fence_total();  // pairs with the one in a peer's say_entered
  const uint64_t grace_ms = 400 + call.work.signature.bytes() * context.ranks / 20'000'000;
  const uint64_t since = now();
#pragma unroll 1
  for (uint32_t i = lane(); i < call.work.local_links; i += wave_size()) {
    while (poll(presence_in(call, call.link(i).in)) == presence::entered(call.number) &&
           now() - since < grace_ms * context.ticks_per_ms) {
      pause();
    }
  }
  acquire_polled();
}

/// Memory would be idle during the handshake, so each of the other threads asks for one line from
/// the start of the send buffer's chunks, which this rank and its peers read first.
RF_DEVICE void warm_input(const Call& call, uint32_t thread) {
  constexpr uint32_t kLine = 128;
  const Work& work = call.work;
  const uint32_t ranks = call.context().ranks;
  const uint32_t line = thread * work.blocks + call.block;
  const uint64_t at = line % ranks * work.offered.chunk_bytes + line / ranks * kLine;
  if (work.input != nullptr && at < work.signature.input_bytes(ranks)) prefetch(work.input + at);
}

/// Every thread of the block calls. After ZeroCopy, `leave_zero_copy` must follow.
template <Serves Calls, bool Network>
RF_DEVICE Entrance enter_zero_copy(const Call& call, ZeroCopyMemory& memory, Task& task) {
  // A fence takes as long as the peers' answer, so another wave waits for it.
  if (wave() == 1) {
    const bool missed = say_entered(call);
    if (lane() == 0) {
      memory.missed_quit = missed;
      memory.cut_short = false;
    }
  } else if (wave() == 0) {
    Entrance entrance = await_entrances(call, memory);
    if (entrance == Entrance::ZeroCopy &&
        !(Network ? find_buffers(call, memory) : make_task<Calls>(call, memory, task))) {
      entrance = Entrance::Failed;
    }
    if (lane() == 0) memory.entrance = entrance;
  } else if (!Network) {
    warm_input(call, threadIdx.x - 2 * wave_size());
  }
  __syncthreads();
  const Entrance entrance = memory.missed_quit ? Entrance::Failed : memory.entrance;
  if (wave() != 0 || entrance == Entrance::ZeroCopy) return entrance;
  if (entrance == Entrance::Staged) {
    say(call, presence::done(call.number));
    return entrance;
  }
#pragma unroll 1
  for (uint32_t i = lane(); i < call.work.local_links; i += wave_size()) {
    has_quit(call, i, load_relaxed(presence_in(call, call.link(i).in)));
  }
  quit(call);
  return entrance;
}

/// Every thread of the block calls, after its last access to the peers' buffers.
RF_DEVICE void leave_zero_copy(const Call& call, const ZeroCopyMemory& memory) {
  fence_block();  // with the barrier, pairs with the fence below
  __syncthreads();
  if (wave() != 0) return;
  call.admit_next();
  fence_system();  // pairs with the peers' poll below
  if (!memory.cut_short) say(call, presence::done(call.number));
  const bool well =
      !memory.cut_short &&
      await_links(call, call.work.local_links, Wait::For::Data, [&](uint32_t i, bool& failed) {
        const uint64_t seen = poll(presence_in(call, call.link(i).in));
        if (has_quit(call, i, seen)) failed = true;
        return presence::reached(seen, presence::done(call.number));
      });
  acquire_polled();
  if (!well) quit(call);
  if (call.block == 0 && lane() == 0) atomicAdd(&call.work.state->zero_copy_calls, 1U);
}

}  // namespace rf::kernels
