#include "executor/cpu/collective.hpp"

#include <cstring>

namespace rf::cpu {
namespace {

/// Small enough that the tile one rank has reduced is still in its cache when peers fetch it.
constexpr uint32_t kZeroCopyTile = 128 << 10;

}  // namespace

CollectiveRunner::CollectiveRunner(const ExecutorSetup& setup, const Port& port)
    : setup_(setup),
      programs_(setup.placement, setup.links, setup.rank, setup.sizing,
                setup.zero_copy ? Reach::Pull : Reach::Staged, setup.outboxes),
      handshake_(setup, port),
      zero_copy_send_(setup, call_),
      mover_(setup, port, call_, handshake_, zero_copy_send_),
      arrivals_(setup, call_, handshake_, zero_copy_send_, mover_) {}

void CollectiveRunner::begin(const Job& job) {
  handshake_.begin(job);
  call_.job = &job;
  call_.reduction = {job.signature.type(), job.signature.op(),
                     static_cast<uint32_t>(setup_.placement.ranks), job.scalar};
  if (job.scalar_in_memory.size() != 0) {
    std::memcpy(&call_.reduction.scalar, job.scalar_in_memory.data(), job.scalar_in_memory.size());
  }

  phase_ = Phase::Entering;
  if (!handshake_.zero_copy()) start_steps();
}

void CollectiveRunner::start_steps() {
  phase_ = Phase::Stepping;
  // A program often repeats a call, and planning it again would be a tenth of a small one's time.
  const Plan wanted{call_.job->signature, call_.job->scheduled, handshake_.zero_copy()};
  if (planned_ == wanted) {
    for (Cursor& cursor : cursors_) cursor.rewind();
    return;
  }
  planned_.reset();
  cursors_.clear();
  if (wanted.scheduled) plan_steps(wanted.zero_copy);
  planned_ = wanted;
}

void CollectiveRunner::plan_steps(bool zero_copy) {
  const Job& job = *call_.job;
  const Routine& routine = programs_.get(job.shape);
  const Code& code = zero_copy ? routine.zero_copy : routine.staged;
  const uint64_t each = Chunks::bytes_each(job.signature, code.variant(0).chunks);
  call_.chunks = Chunks::of(job.signature, each);
  call_.tiles = programs_.tiles(job.shape, job.signature.type(), each);
  // On one node, links carry data in a zero-copy program only for Reduce. They must have room for
  // it.
  if (zero_copy && setup_.placement.nodes.size() == 1 &&
      job.signature.collective() != Collective::Reduce) {
    call_.tiles = {kZeroCopyTile, 1};
  }
  for (uint32_t channel = 0; channel < call_.tiles.channels; ++channel) {
    cursors_.emplace_back(code.variant(channel), channel, call_.tiles.rounds(each, channel));
  }
}

void CollectiveRunner::advance(Attempt& attempt) {
  if (phase_ == Phase::Entering) {
    if (!handshake_.enter(attempt)) return;
    if (handshake_.zero_copy()) store_relaxed(&zero_copy_calls_, zero_copy_calls_ + 1);
    start_steps();
  }
  if (phase_ == Phase::Stepping) {
    bool finished = true;
    for (Cursor& cursor : cursors_) {
      if (!run_channel(cursor, attempt)) finished = false;
    }
    // Whatever it waits for might never come if the calls differ.
    if ((finished || !attempt.moved) && !handshake_.check_headers(attempt)) return;
    if (!finished || !zero_copy_send_.flush(attempt)) return;
    phase_ = Phase::Leaving;
    handshake_.leave();
  }
  attempt.done = handshake_.await_peers(attempt);
}

/// Runs at most one pipeline step, so that a stop is seen soon. Returns whether the channel is
/// finished.
bool CollectiveRunner::run_channel(Cursor& cursor, Attempt& attempt) {
  if (cursor.finished()) return true;
  const auto run = [&](const Task& task) {
    if (!mover_.is_ready(task, attempt)) return false;
    mover_.run(task);
    attempt.moved = true;
    if (Network* network = setup_.links.network()) network->send();
    return true;
  };
  if (!cursor.pass_pipeline_step(call_.tiles, run)) return false;
  attempt.moved = true;
  return cursor.finished();
}

bool CollectiveRunner::take(int peer, size_t offset, std::span<const std::byte> bytes) noexcept {
  const InboxLayout& layout = setup_.sizing.layout;
  const auto slot = static_cast<uint32_t>(offset / layout.slot_bytes);
  const uint32_t channel = slot / kSlotsPerLink - layout.pair_queues;
  return phase_ == Phase::Stepping && channel < cursors_.size() &&
         arrivals_.take(
             {peer, slot % kSlotsPerLink, static_cast<uint32_t>(offset % layout.slot_bytes), bytes},
             cursors_[channel]);
}

bool CollectiveRunner::quit() {
  if (zero_copy_send_.unflushed() || handshake_.offers_output()) setup_.links.network()->halt();
  return handshake_.quit();
}

}  // namespace rf::cpu
