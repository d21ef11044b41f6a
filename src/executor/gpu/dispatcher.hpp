// The wave that pipelines a program through slots: it waits for peers, and turns steps into tasks.
#pragma once

#include "executor/gpu/fused.hpp"
#include "executor/gpu/zero_copy.hpp"

namespace rf::kernels {

/// Its members are the same in every lane.
template <Serves Calls, bool Network>
class Dispatcher {
 public:
  RF_DEVICE Dispatcher(const Call& call, TaskQueue& queue, ZeroCopyMemory& zero_copy,
                       const Run* run, bool headers_checked)
      : call_(call),
        queue_(queue),
        zero_copy_(zero_copy),
        run_(run),
        buffers_{call.work.input, call.work.output,
                 Chunks::of(call.work.signature, call.work.chunk_bytes)},
        tiles_{call.work.tile_bytes, call.work.blocks},
        headers_checked_(headers_checked) {}

  RF_DEVICE void run(const Program& program) {
    if ((!Network || await_remote_offers()) && dispatch(program)) {
      call_.admit_next();
    } else if (Network && lane() == 0) {
      zero_copy_.cut_short = true;
    }
    fence_block();  // pairs with the signaller's, after it has read `closed`
    if (lane() == 0) store_relaxed(&queue_.closed, uint64_t{1} << 32 | pieces_);
  }

 private:
  RF_DEVICE bool await_remote_offers() {
    if (!call_.work.lends) return true;
    const bool well =
        await_links(call_, call_.work.links, Wait::For::Header, [&](uint32_t i, bool& failed) {
          if (i < call_.work.local_links) return true;
          const PeerHeader header = read_header(call_.link(i), call_.header());
          const uint64_t offer = load_relaxed(&call_.work.state->offer);
          if (!header.whole || !is_about(offer, call_)) return false;
          if (!matches(call_, i, header)) failed = true;
          if ((offer & kRemoteOffer) != 0) queue_.remote_outputs[i] = header.offer.remote();
          return true;
        });
    sync_wave();
    return well;
  }

  RF_DEVICE uint32_t count_rounds() {
    if (run_ == nullptr) return tiles_.rounds(buffers_.chunks.each, call_.block);
    first_tile_ = next_tile(run_->first_tile, call_.block, tiles_.channels);
    return ceil_div(run_->end_tile - first_tile_, tiles_.channels);
  }

  /// Takes up the buffers of that round's tile, and returns its offset in their chunks.
  RF_DEVICE uint64_t turn_to(uint32_t round) {
    if (run_ == nullptr) return tiles_.offset(round, call_.block);
    const uint32_t tile = first_tile_ + round * tiles_.channels;
    const Run::Member& owner = run_->members[run_->owner_of(tile)];
    buffers_ = owner.buffers;
    return (tile - owner.first_tile) * tiles_.bytes;
  }

  RF_DEVICE bool dispatch(const Program& program) {
    const Program head = program;
    const Operand* operands = reinterpret_cast<const Operand*>(program.instructions() + head.steps);
    const uint32_t rounds = count_rounds();
    const uint32_t total = pipeline_steps(rounds, head.interleave, head.most_lag);
    for (uint32_t pipeline_step = 0; pipeline_step < total; ++pipeline_step) {
      for (uint32_t s = 0; s < head.steps; ++s) {
        const Instruction step = program.instructions()[s];
        const Rounds due =
            rounds_in_pipeline_step(pipeline_step, step.lag, rounds, head.interleave);
        for (uint32_t round = due.begin; round < due.end; ++round) {
          if (!issue(step, operands + step.first, turn_to(round))) return false;
        }
      }
    }
    return headers_checked_ || check_headers(call_);
  }

  /// Movers and the signaller wait for no peer, so this needs no deadline.
  RF_DEVICE void await_retired(uint32_t most_open) {
    while (any(tasks_ - load_relaxed(&queue_.retired) > most_open)) pause();
    fence_block();  // pairs with the signaller's, before it wrote `retired`
  }

  /// For a link, also gives what to wait for.
  RF_DEVICE Entry resolve(const Operand operand, bool source, uint64_t offset, Condition& awaited) {
    const Work& work = call_.work;
    Entry entry{nullptr,       buffers_.chunks.length(operand.chunk, offset, tiles_.bytes),
                operand.place, operand.form,
                operand.link,  keep_buffer(work, !source)};
    const uint64_t in_buffer = uint64_t{operand.chunk} * buffers_.chunks.each + offset;
    auto* const input = const_cast<std::byte*>(buffers_.input);
    std::byte* const output = buffers_.output;
    if (Network && is_peers(operand.place)) {
      entry.at = reinterpret_cast<std::byte*>(zero_copy_.locators[operand.link][source ? 0 : 1]) +
                 in_buffer;
      return entry;
    }
    if (operand.place != Place::Link) {
      entry.at = (source ? input : output) + in_buffer;
      return entry;
    }
    const SlotQueue<Network> slots = call_.channel<Network>(operand.link);
    Counts& counts = queue_.started[operand.link];
    const uint32_t message = source ? counts.received++ : counts.sent++;
    awaited = source ? slots.arrival_of(message) : slots.room_for(message);
    entry.at = source ? slots.incoming(message) : slots.outgoing(message);
    if (!Network && operand.is_shared) entry.at = next_in_outbox(operand.link, source);
    entry.keep = static_cast<Keep>(work.keep >> 4 & 1);
    if (Network && operand.is_result && queue_.remote_outputs[operand.link] != locator::kStaged) {
      entry.at = output + in_buffer;
    }
    return entry;
  }

  RF_DEVICE std::byte* next_in_outbox(uint32_t link, bool source) const {
    State& state = *call_.work.state;
    Counts& counts = state.shared[call_.block][link];
    return (source ? state.peer_outboxes[link] : state.own_outbox) +
           call_.port().layout.channel_slot(call_.block,
                                            source ? counts.received++ : counts.sent++);
  }

  RF_DEVICE static bool is_peers(Place place) {
    return place == Place::PeerInput || place == Place::PeerOutput;
  }

  /// A task may have waited for the network for longer than a peer that quits waits for this rank.
  RF_DEVICE bool peers_are_there(const Task& task, uint32_t count) const {
    bool gone = false;
#pragma unroll 1
    for (uint32_t i = lane(); i < count; i += wave_size()) {
      if (!is_peers(task.entries[i].place)) continue;
      const uint32_t link = task.entries[i].link;
      gone |= has_quit(call_, link, load_relaxed(presence_in(call_, call_.link(link).in)));
    }
    return !any(gone);
  }

  RF_DEVICE bool issue(const Instruction& step, const Operand* operands, uint64_t offset) {
    await_retired(call_.work.serial ? 0 : TaskQueue::kTasks - 1);
    Task& task = queue_.tasks[tasks_ % TaskQueue::kTasks];
    const uint32_t count = step.sources + step.targets;
    bool skewed = false;
    bool wide = false;
#pragma unroll 1
    for (uint32_t base = 0; base < count; base += wave_size()) {
      const uint32_t i = base + lane();
      Condition awaited{};
      Entry entry{};
      if (i < count) {
        // In one piece: each access waits its turn behind the movers'.
        const auto operand = bits_as<Operand>(reinterpret_cast<const uint64_t*>(operands)[i]);
        entry = task.entries[i] = resolve(operand, i < step.sources, offset, awaited);
        skewed |= entry.bytes != 0 && low_bits(entry.at) % kPack != 0;
        wide |= Network && entry.form == Form::Wide && call_.arithmetic().wide_packs() > 1;
      }
      // A first step that only sends needs nothing of this call from a peer, so it may go ahead.
      // Any other wait might never end if the calls differ.
      if (!headers_checked_ &&
          (tasks_ != 0 || any(awaited.counter != nullptr && i < step.sources))) {
        if (!check_headers(call_)) return false;
        headers_checked_ = true;
      }
      if (!await(awaited, call_.link(entry.link).peer)) return false;
    }
    if (Network && !peers_are_there(task, count)) return false;
    acquire_polled();  // pairs with the peers' signal_peers
    publish(task, step,
            Network && any(wide) ? Fit::Wide
            : any(skewed)        ? Fit::Skewed
                                 : Fit::Aligned,
            offset);
    return true;
  }

  RF_DEVICE bool await(Condition awaited, int peer) const {
    for (Wait wait;;) {
      if (awaited.counter != nullptr && awaited.holds()) awaited.counter = nullptr;
      if (!any(awaited.counter != nullptr)) return true;
      if (any(awaited.counter != nullptr && wait.gives_up(call_, peer, Wait::For::Data)))
        return false;
      pause();
    }
  }

  RF_DEVICE void publish(Task& task, const Instruction& step, Fit fit, uint64_t offset) {
    const uint32_t place = tasks_++ % TaskQueue::kTasks;
    const uint32_t pieces = describe<Calls>(call_.work, task, step, fit,
                                            buffers_.chunks.length(0, offset, tiles_.bytes), true);
    if (lane() == 0) store_relaxed(&queue_.unfinished[place], pieces);
    fence_block();  // pairs with the movers' and the signaller's
    sync_wave();
    if (lane() == 0) {
      store_relaxed(&queue_.ranges[place], uint64_t{pieces} << 32 | pieces_);
      store_relaxed(&queue_.published, tasks_);
    }
    pieces_ += pieces;
  }

  const Call& call_;
  TaskQueue& queue_;
  ZeroCopyMemory& zero_copy_;
  const Run* run_;
  CallBuffers buffers_;
  Tiles tiles_;
  uint32_t first_tile_ = 0;  ///< of the run's that are this block's
  uint32_t tasks_ = 0;
  uint32_t pieces_ = 0;
  bool headers_checked_;
};

}  // namespace rf::kernels
