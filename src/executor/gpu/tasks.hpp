// The queue in shared memory that joins a block's three kinds of wave. The dispatcher waits for
// peers and publishes tasks; movers take pieces of them; the signaller tells peers of finished
// ones. They never meet at a barrier, so waiting, moving and fencing overlap.
#pragma once

#include "executor/gpu/call.hpp"
#include "executor/gpu/movers.hpp"

namespace rf::kernels {

/// One step on one tile.
struct Task {
  Entry entries[2 * kMaxStepRefs];  ///< sources, then targets
  uint32_t sources;
  uint32_t targets;
  uint32_t piece_bytes;
  Action action;
  bool aligned;  ///< every entry is, and none is Wide
};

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
};

/// A barrier must follow.
RF_DEVICE void open_queue(const Work& work, TaskQueue& queue) {
  if (threadIdx.x < TaskQueue::kTasks) queue.ranges[threadIdx.x] = 0;
  if (threadIdx.x == 0) queue.next_piece = queue.published = queue.retired = queue.closed = 0;
  // From the far end of the block, so that these loads don't queue behind load_common's.
  const uint32_t link = blockDim.x - 1 - wave_size() - threadIdx.x;
  if (link < work.links) {
    queue.started[link] = queue.finished[link] = queue.signalled[link] =
        work.state->counts[blockIdx.x][link];
  }
}

RF_DEVICE void move_piece(const Task& task, uint32_t index, const Arithmetic& arithmetic) {
  Piece piece{task.entries, task.entries + task.sources, task.sources, task.targets, 0, 0};
  if (task.action == Action::Copy) {
    const uint32_t pair = index % task.sources;  // so that all links are busy at once
    index /= task.sources;
    piece = {piece.sources + pair, piece.targets + pair, 1, 1, 0, 0};
  }
  piece.begin = index * task.piece_bytes;
  piece.end = lesser(piece.begin + task.piece_bytes, piece.sources[0].bytes);
  if (piece.begin >= piece.end) return;

  const bool copies = task.action == Action::Copy || task.action == Action::Spread;
  const bool whole = task.aligned && piece.end % kPack == 0;
  if (whole && copies && !arithmetic.premultiplies()) {
    spread_aligned(piece);
  } else if (whole && !copies && arithmetic.common()) {
    const bool finish = task.action == Action::Finish;
    arithmetic.with_type([&](const Arithmetic& known) __attribute__((always_inline)) {
      if (piece.source_count <= 2) {
        reduce_aligned<4>(piece, known, finish);
      } else {
        reduce_aligned<2>(piece, known, finish);
      }
    });
  } else {
    move_any(piece, arithmetic, task.action);
  }
}

RF_DEVICE void run_mover(const Call& call, TaskQueue& queue) {
  const Arithmetic arithmetic(call.reduction());
  for (;;) {
    const uint32_t piece = from_lane(lane() == 0 ? atomicAdd(&queue.next_piece, 1U) : 0, 0);
    // A task stays in its place until all its pieces are done, this one among them.
    uint32_t index = 0;
    uint64_t found = 0;
    for (;;) {
      const uint64_t range = observe(&queue.ranges[lane() % TaskQueue::kTasks]);
      index = piece - static_cast<uint32_t>(range);
      found = ballot(index < range >> 32);
      if (found != 0) break;
      const uint64_t closed = observe(&queue.closed);
      if (any(closed != 0 && piece >= static_cast<uint32_t>(closed))) return;
      pause();
    }
    fence_block();  // pairs with the dispatcher's, before it wrote the range
    const uint32_t place = first_lane(found) % TaskQueue::kTasks;
    move_piece(queue.tasks[place], from_lane(index, first_lane(found)), arithmetic);
    fence_block();  // pairs with the signaller's, after it has read `unfinished`
    sync_wave();
    if (lane() == 0) atomicSub(&queue.unfinished[place], 1U);
  }
}

/// Counts the messages of a finished task. Returns whether this lane found one.
RF_DEVICE bool count_messages(const Task& task, TaskQueue& queue) {
  bool found = false;
  for (uint32_t i = lane(); i < task.sources + task.targets; i += wave_size()) {
    const Entry& entry = task.entries[i];
    if (entry.place != Place::Link) continue;
    Counts& counts = queue.finished[entry.link];
    ++(i < task.sources ? counts.received : counts.sent);
    found = true;
  }
  sync_wave();
  return found;
}

RF_DEVICE void signal_peers(const Call& call, TaskQueue& queue) {
  const InboxLayout& layout = call.context().layout;
  const auto start = static_cast<uint32_t>(layout.start);
  fence_system();  // pairs with the peer's poll of `filled` or `drained`
  for (uint32_t i = lane(); i < call.work.links; i += wave_size()) {
    const Counts counts = queue.finished[i];
    const Counts before = queue.signalled[i];
    Flags* flags = flags_in(call.link(i).out, layout.pair_queues + blockIdx.x);
    if (counts.sent != before.sent) {
      flush(call.link(i));
      announce(&flags->filled, start + counts.sent);
    }
    if (counts.received != before.received) announce(&flags->drained, start + counts.received);
    queue.signalled[i] = counts;
  }
  sync_wave();
}

/// Retires tasks in order. One fence serves all that have finished meanwhile.
RF_DEVICE void run_signaller(const Call& call, TaskQueue& queue) {
  for (uint32_t retired = 0;;) {
    const bool closed = any(observe(&queue.closed) != 0);
    fence_block();  // pairs with the dispatcher's: once closed, `published` is final
    const uint32_t published = from_lane(observe(&queue.published), 0);
    if (closed && retired == published) break;
    fence_block();  // pairs with the dispatcher's, before it wrote `published`
    bool messages = false;
    const uint32_t before = retired;
    while (retired != published &&
           !any(observe(&queue.unfinished[retired % TaskQueue::kTasks]) != 0)) {
      messages |= count_messages(queue.tasks[retired++ % TaskQueue::kTasks], queue);
    }
    if (retired == before) {
      pause();
      continue;
    }
    fence_block();  // pairs with the movers', and with the dispatcher's after it has read `retired`
    if (lane() == 0) announce(&queue.retired, retired);
    if (any(messages)) signal_peers(call, queue);
  }
  for (uint32_t i = lane(); i < call.work.links; i += wave_size()) {
    call.work.state->counts[blockIdx.x][i] = queue.finished[i];
  }
}

}  // namespace rf::kernels
