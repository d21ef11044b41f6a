// How a block enters and leaves a call whose buffers peers may use in place. One wave runs these.
// `presence` in transport/inbox.hpp explains the handshake.
#pragma once

#include "executor/gpu/call.hpp"

namespace rf::kernels {

/// The peers' buffers, by link.
struct PeerBuffers {
  std::byte* inputs[kMaxNodeRanks];
  std::byte* outputs[kMaxNodeRanks];
};

RF_DEVICE uint64_t* presence_in(const Call& call, std::byte* inbox) {
  return &flags_in(inbox, call.context().layout.pair_queues + blockIdx.x)->presence;
}

RF_DEVICE void say(const Call& call, uint64_t presence) {
  for (uint32_t i = lane(); i < call.work.links; i += wave_size()) {
    flush(call.link(i));
    announce(presence_in(call, call.link(i).out), presence);
  }
}

RF_DEVICE std::byte* resolve(const Call& call, uint32_t link, uint64_t where, uint64_t bytes) {
  const Window* windows = call.context().windows;
  if (windows == nullptr) return reinterpret_cast<std::byte*>(where);
  // The host writes the table while kernels run, so it mustn't come from a cache.
  const Pack entry = load_packet(
      reinterpret_cast<const std::byte*>(windows + link * kMaxWindows + locator::window_of(where)));
  return locator::inside({reinterpret_cast<std::byte*>(entry.half(0)), entry.half(1)}, where,
                         bytes);
}

enum class Entrance : uint8_t { InPlace, Staged, Failed };

/// Checks the notes too. Unless it returns Staged, `leave_in_place` or `quit` must follow.
RF_DEVICE Entrance enter_in_place(const Call& call, PeerBuffers& buffers) {
  const Signature& signature = call.work.signature;
  const uint32_t ranks = call.context().ranks;
  say(call, presence::entered(call.number));
  fence_total();  // pairs with the one in a peer's quit
  bool staged = false;
  const bool well = await_links(call, Wait::For::Note, [&](uint32_t i, bool& failed) {
    const LinkEnds& link = call.link(i);
    const PeerNote note = read_note(link, NoteKind::Call, call.number);
    const uint64_t seen = poll(presence_in(call, link.in));
    if (note.whole && !matches(call, i, note)) return failed = true;
    if (seen == presence::kQuit) {
      report(call, Fault::PeerQuit, link.peer);
      return failed = true;
    }
    if (!note.whole) return false;
    staged |= note.input == locator::kStaged;
    if (note.input == locator::kStaged) return true;
    if (!presence::reached(seen, presence::entered(call.number))) return false;
    buffers.inputs[i] = resolve(call, i, note.input, signature.input_bytes(ranks));
    buffers.outputs[i] = resolve(call, i, note.output, signature.output_bytes(ranks));
    if ((buffers.inputs[i] == nullptr && signature.has_input(link.peer)) ||
        (buffers.outputs[i] == nullptr && signature.has_output(link.peer))) {
      report(call, Fault::BadBuffer, link.peer);
      failed = true;
    }
    return true;
  });
  if (!well) return Entrance::Failed;
  acquire_polled();  // the peers' buffers are as their streams left them
  sync_wave();
  if (!any(staged)) return Entrance::InPlace;
  say(call, presence::done(call.number));
  return Entrance::Staged;
}

/// Waits until no peer touches this rank's buffers. A peer that has entered waits for nothing, so
/// only a dead one uses up the grace, which allows 20 GB/s for its share of the work.
RF_DEVICE void quit(const Call& call) {
  const Context& context = call.context();
  say(call, presence::kQuit);
  fence_total();  // pairs with the one in a peer's enter_in_place
  const uint64_t grace_ms = 400 + call.work.signature.bytes() * context.ranks / 20'000'000;
  const uint64_t since = now();
  for (uint32_t i = lane(); i < call.work.links; i += wave_size()) {
    while (poll(presence_in(call, call.link(i).in)) == presence::entered(call.number) &&
           now() - since < grace_ms * context.ticks_per_ms) {
      pause();
    }
  }
  acquire_polled();
}

/// After this block's last access to its peers' buffers.
RF_DEVICE bool leave_in_place(const Call& call) {
  fence_system();  // pairs with the peers' poll below
  say(call, presence::done(call.number));
  const bool well = await_links(call, Wait::For::Data, [&](uint32_t i, bool& failed) {
    const uint64_t seen = poll(presence_in(call, call.link(i).in));
    if (seen == presence::kQuit) {
      report(call, Fault::PeerQuit, call.link(i).peer);
      failed = true;
    }
    return presence::reached(seen, presence::done(call.number));
  });
  acquire_polled();
  return well;
}

}  // namespace rf::kernels
