// The wave that pipelines a program through slots: it waits for peers, and turns steps into tasks.
#pragma once

#include "executor/gpu/tasks.hpp"

namespace rf::kernels {

/// Its members are the same in every lane.
class Dispatcher {
 public:
  RF_DEVICE Dispatcher(const Call& call, TaskQueue& queue, bool headers_checked)
      : call_(call),
        queue_(queue),
        chunks_(Chunks::of(call.work.signature, call.work.chunk_bytes)),
        tiles_{call.work.tile_bytes, call.work.blocks},
        headers_checked_(headers_checked) {}

  RF_DEVICE void run(const Program& program) {
    if (dispatch(program)) call_.admit_next();
    fence_block();  // pairs with the signaller's, after it has read `closed`
    if (lane() == 0) store_relaxed(&queue_.closed, uint64_t{1} << 32 | pieces_);
  }

 private:
  RF_DEVICE bool dispatch(const Program& program) {
    const Program head = program;
    const Operand* operands = reinterpret_cast<const Operand*>(program.instructions() + head.steps);
    const uint32_t rounds = tiles_.rounds(chunks_.each, blockIdx.x);
    const uint32_t total = pipeline_steps(rounds, head.interleave, head.most_lag);
    for (uint32_t pipeline_step = 0; pipeline_step < total; ++pipeline_step) {
      for (uint32_t s = 0; s < head.steps; ++s) {
        const Instruction step = program.instructions()[s];
        const Rounds due =
            rounds_in_pipeline_step(pipeline_step, step.lag, rounds, head.interleave);
        for (uint32_t round = due.begin; round < due.end; ++round) {
          if (!issue(step, operands + step.first, tiles_.offset(round, blockIdx.x))) return false;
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

  /// For a link, also gives the flag to wait on and the count that it must reach.
  RF_DEVICE Entry resolve(const Operand& operand, bool source, uint64_t offset,
                          const uint32_t*& flag, uint32_t& wanted) {
    const Work& work = call_.work;
    Entry entry{nullptr,       chunks_.length(operand.chunk, offset, tiles_.bytes),
                operand.place, operand.form,
                operand.link,  keep_buffer(work, !source)};
    if (operand.place != Place::Link) {
      auto* const input = const_cast<std::byte*>(work.input);
      std::byte* const output = work.output;
      entry.at = (source ? input : output) + uint64_t{operand.chunk} * chunks_.each + offset;
      return entry;
    }
    const InboxLayout& layout = call_.context().layout;
    const LinkEnds& link = call_.link(operand.link);
    const uint32_t queue = layout.pair_queues + blockIdx.x;
    Counts& counts = queue_.started[operand.link];
    const uint32_t message =
        static_cast<uint32_t>(layout.start) + (source ? counts.received++ : counts.sent++);
    flag = source ? &flags_in(link.in, queue)->filled : &flags_in(link.in, queue)->drained;
    wanted = source ? message + 1 : message + 1 - kSlotsPerLink;
    entry.at = (source ? link.in : link.out) + layout.slot_at(queue, message);
    entry.keep = Keep(work.keep >> 4);
    return entry;
  }

  RF_DEVICE void tell_network(const Entry& target, uint32_t message) const {
    const uint32_t bytes = target.form == Form::Wide ? round_up(target.bytes, kPack) *
                                                           wide_ratio(call_.work.signature.type())
                                                     : target.bytes;
    Flags* flags =
        flags_in(call_.link(target.link).out, call_.context().layout.pair_queues + blockIdx.x);
    store_relaxed(&flags->bytes[message % kSlotsPerLink], bytes);
  }

  RF_DEVICE bool issue(const Instruction& step, const Operand* operands, uint64_t offset) {
    await_retired(call_.work.serial ? 0 : TaskQueue::kTasks - 1);
    Task& task = queue_.tasks[tasks_ % TaskQueue::kTasks];
    const uint32_t count = step.sources + step.targets;
    bool awkward = false;
    for (uint32_t base = 0; base < count; base += wave_size()) {
      const uint32_t i = base + lane();
      const uint32_t* flag = nullptr;
      uint32_t wanted = 0;
      Entry entry{};
      if (i < count) {
        entry = task.entries[i] = resolve(operands[i], i < step.sources, offset, flag, wanted);
        awkward |=
            (entry.bytes != 0 && low_bits(entry.at) % kPack != 0) || entry.form == Form::Wide;
      }
      // A first step that only sends needs nothing of this call from a peer, so it may go ahead.
      // Any other wait might never end if the calls differ.
      if (!headers_checked_ && (tasks_ != 0 || any(flag != nullptr && i < step.sources))) {
        if (!check_headers(call_)) return false;
        headers_checked_ = true;
      }
      if (!await_flag(flag, wanted, call_.link(entry.link).peer)) return false;
      if (flag != nullptr && i >= step.sources && call_.link(entry.link).network != 0) {
        tell_network(entry, wanted + kSlotsPerLink - 1);
      }
    }
    acquire_polled();  // pairs with the peers' signal_peers
    publish(task, step, !any(awkward), offset);
    return true;
  }

  RF_DEVICE bool await_flag(const uint32_t* flag, uint32_t wanted, int peer) const {
    for (Wait wait;;) {
      if (flag != nullptr && static_cast<int32_t>(poll(flag) - wanted) >= 0) flag = nullptr;
      if (!any(flag != nullptr)) return true;
      if (any(flag != nullptr && wait.gives_up(call_, peer, Wait::For::Data))) return false;
      pause();
    }
  }

  RF_DEVICE void publish(Task& task, const Instruction& step, bool aligned, uint64_t offset) {
    const uint32_t place = tasks_++ % TaskQueue::kTasks;
    const uint32_t pieces = describe(task, step, aligned, chunks_.length(0, offset, tiles_.bytes));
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
  Chunks chunks_;
  Tiles tiles_;
  uint32_t tasks_ = 0;
  uint32_t pieces_ = 0;
  bool headers_checked_;
};

}  // namespace rf::kernels
