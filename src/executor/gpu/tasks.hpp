// The queue in shared memory that joins a block's three kinds of wave. The dispatcher waits for
// peers and publishes tasks; movers take pieces of them; the signaller tells peers of finished
// ones. They never meet at a barrier, so waiting, moving and fencing overlap.
#pragma once

#include "executor/gpu/call.hpp"
#include "executor/gpu/piece.hpp"

namespace rf::kernels {

/// One step on one tile.
struct Task {
  struct alignas(16) Head {
    uint16_t sources;
    uint16_t targets;
    uint16_t writes;  ///< see Instruction::writes
    Action action;
    Fit fit;
    uint32_t piece_bytes;
    bool premultiplies;
  };
  Entry entries[2 * kMaxStepRefs];  ///< sources, then targets
  Head head;
};

/// One wave fills in all but the entries. Returns the number of pieces. Claiming and finishing a
/// piece cost time, so in a long step that is `claimed`, each takes several turns.
template <Serves Calls, class Bytes>
RF_DEVICE uint32_t describe(const Work& work, Task& task, const Instruction& step, Fit fit,
                            Bytes longest, bool claimed) {
  const bool slow =
      step.action >= Action::Reduce && (Calls != Serves::Common || fit != Fit::Aligned);
  const uint32_t least_pieces = slow ? 16 : 8;
  constexpr uint32_t kMostTurns = 4;
  const uint32_t ranges = step.action == Action::Copy ? step.sources : 1;
  uint32_t each = turn_bytes(step.action, step.sources, fit == Fit::Aligned);
#pragma unroll
  for (uint32_t turns = 1; turns < kMostTurns; turns *= 2) {
    if (claimed && longest * ranges >= 2 * each * least_pieces) each *= 2;
  }
  if (lane() == 0)
    task.head = {step.sources,
                 step.targets,
                 step.writes,
                 step.action,
                 fit,
                 each,
                 Calls != Serves::Common && work.signature.op() == Op::PreMulSum};
  return static_cast<uint32_t>((longest + each - 1) >> first_lane(each)) * ranges;
}

struct TaskQueue {
  static constexpr uint32_t kTasks = 8;

  Task tasks[kTasks];
  /// Pieces are numbered through the call. A task's count of them, above the number of its first.
  uint64_t ranges[kTasks];
  uint32_t unfinished[kTasks];
  uint32_t next_piece;
  uint32_t published;  ///< tasks
  uint32_t retired;
  uint64_t closed;  ///< once nothing more comes: 1, above the number of pieces
  Counts started[kMaxLinks];
  Counts finished[kMaxLinks];
  Counts signalled[kMaxLinks];
  /// Of each peer on another node, if both ranks have offered theirs: see Operand::is_result.
  uint64_t remote_outputs[kMaxLinks];
};

/// A barrier must follow.
template <bool Network>
RF_DEVICE void open_queue(const Work& work, uint32_t block, TaskQueue& queue) {
  if (threadIdx.x < TaskQueue::kTasks) queue.ranges[threadIdx.x] = 0;
  if (threadIdx.x == 0) queue.next_piece = queue.published = queue.retired = queue.closed = 0;
  // From the far end of the block, so that these loads don't queue behind load_common's.
  const uint32_t link = blockDim.x - 1 - wave_size() - threadIdx.x;
  if (link < work.links) {
    if (Network) queue.remote_outputs[link] = locator::kStaged;
    queue.started[link] = queue.finished[link] = queue.signalled[link] =
        work.state->counts[block][link];
  }
}

/// Piece `index` of a task, with no length yet. Those of a Copy go round its pairs, so that all
/// links are busy at once.
RF_DEVICE Piece piece_of(const Task& task, const Task::Head& head, uint32_t index) {
  Piece piece{task.entries, task.entries + head.sources, head.sources, head.writes, 0, 0};
  if (head.action == Action::Copy) {
    const uint32_t pair = index % head.sources;
    index /= head.sources;
    piece = {piece.sources + pair, piece.targets + pair, 1, 1, 0, 0};
  }
  piece.offset = uint64_t{index} * head.piece_bytes;
  return piece;
}

/// A mover's wave takes the next piece, and waits for its task. False once there is none.
RF_DEVICE bool claim_piece(TaskQueue& queue, uint32_t& place, uint32_t& index) {
  const uint32_t piece = from_lane(lane() == 0 ? atomicAdd(&queue.next_piece, 1U) : 0, 0);
  // A task stays in its place until all its pieces are done, this one among them.
  uint64_t found = 0;
  for (;;) {
    const uint64_t range = load_relaxed(&queue.ranges[lane() % TaskQueue::kTasks]);
    index = piece - static_cast<uint32_t>(range);
    found = ballot(index < range >> 32);
    if (found != 0) break;
    const uint64_t closed = load_relaxed(&queue.closed);
    if (any(closed != 0 && piece >= static_cast<uint32_t>(closed))) return false;
    pause();
  }
  fence_block();  // pairs with the dispatcher's, before it wrote the range
  place = first_lane(found) % TaskQueue::kTasks;
  index = from_lane(index, first_lane(found));
  return true;
}

RF_DEVICE void finish_piece(TaskQueue& queue, uint32_t place) {
  fence_block();  // pairs with the signaller's, after it has read `unfinished`
  sync_wave();
  if (lane() == 0) atomicSub(&queue.unfinished[place], 1U);
}

/// Counts the messages of a finished task. Returns whether this lane found one.
RF_DEVICE bool count_messages(const Task& task, TaskQueue& queue) {
  const Task::Head head = task.head;
  bool found = false;
#pragma unroll 1
  for (uint32_t i = lane(); i < head.sources + head.targets; i += wave_size()) {
    const Entry entry = at_once(task.entries[i]);
    if (entry.place != Place::Link) continue;
    Counts& counts = queue.finished[entry.link];
    ++(i < head.sources ? counts.received : counts.sent);
    found = true;
  }
  sync_wave();
  return found;
}

RF_DEVICE void signal_peers(const Call& call, TaskQueue& queue) {
  fence_system();  // pairs with the peer's poll of `filled` or `drained`
#pragma unroll 1
  for (uint32_t i = lane(); i < call.work.links; i += wave_size()) {
    const Counts counts = queue.finished[i];
    const Counts before = queue.signalled[i];
    if (counts.sent != before.sent) call.channel<false>(i).send(counts.sent - 1, 0);
    if (counts.received != before.received) call.channel<false>(i).release(counts.received - 1);
    queue.signalled[i] = counts;
  }
  sync_wave();
}

/// On several nodes each message is a put of its own, so a finished task is signalled by itself.
RF_DEVICE void signal_task(const Call& call, const Task& task, TaskQueue& queue) {
  const Work& work = call.work;
  const Task::Head head = task.head;
  fence_block();   // pairs with the movers'
  fence_system();  // pairs with the peer's poll, and with the proxy's pop
#pragma unroll 1
  for (uint32_t i = lane(); i < head.sources + head.targets; i += wave_size()) {
    const Entry entry = task.entries[i];
    if (entry.place != Place::Link) continue;
    const SlotQueue<true> slots = call.channel<true>(entry.link);
    Counts& counts = queue.finished[entry.link];
    if (i < head.sources) {
      slots.release(counts.received++);
      continue;
    }
    const uint32_t message = counts.sent++;
    Put put{slots.slot(message), slots.slot(message), entry.bytes};
    if (entry.form == Form::Wide) {
      put.bytes = round_up(entry.bytes, kPack) * wide_ratio(work.signature.type());
    } else if (entry.bytes != 0 && entry.at != slots.outgoing(message)) {
      // An empty tile may lie past the output's end, so it names its slot.
      put.source = work.offered.remote + (entry.at - work.output);
      put.target = queue.remote_outputs[entry.link] + (entry.at - work.output);
    }
    slots.send(message, put);
  }
  sync_wave();
}

/// Waits until the network has read what this block had it send from the output.
RF_DEVICE void flush_output(const Call& call, const TaskQueue& queue) {
#pragma unroll 1
  for (uint32_t i = lane(); i < call.work.links; i += wave_size()) {
    if (queue.remote_outputs[i] == locator::kStaged) continue;
    call.channel<true>(i).start_flush(queue.finished[i].sent);
  }
  await_links(call, call.work.links, Wait::For::Data, [&](uint32_t i, bool& /*failed*/) {
    return queue.remote_outputs[i] == locator::kStaged ||
           call.channel<true>(i).flushed(queue.finished[i].sent);
  });
}

/// Retires tasks in order. One fence serves all that have finished meanwhile.
template <bool Network>
RF_DEVICE void run_signaller(const Call& call, TaskQueue& queue) {
  for (uint32_t retired = 0;;) {
    const bool closed = any(load_relaxed(&queue.closed) != 0);
    fence_block();  // pairs with the dispatcher's: once closed, `published` is final
    const uint32_t published = from_lane(load_relaxed(&queue.published), 0);
    if (closed && retired == published) break;
    fence_block();  // pairs with the dispatcher's, before it wrote `published`
    bool messages = false;
    const uint32_t before = retired;
    while (retired != published &&
           !any(load_relaxed(&queue.unfinished[retired % TaskQueue::kTasks]) != 0)) {
      const Task& task = queue.tasks[retired++ % TaskQueue::kTasks];
      if constexpr (Network) {
        signal_task(call, task, queue);
      } else {
        messages |= count_messages(task, queue);
      }
    }
    if (retired == before) {
      pause();
      continue;
    }
    fence_block();  // pairs with the movers', and with the dispatcher's after it has read `retired`
    if (lane() == 0) store_relaxed(&queue.retired, retired);
    if (!Network && any(messages)) signal_peers(call, queue);
  }
  if (Network && call.work.lends) flush_output(call, queue);
#pragma unroll 1
  for (uint32_t i = lane(); i < call.work.links; i += wave_size()) {
    call.work.state->counts[call.block][i] = queue.finished[i];
  }
}

}  // namespace rf::kernels
