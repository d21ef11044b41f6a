#include "executor/cpu/arrivals.hpp"

#include <algorithm>
#include <utility>

namespace rf::cpu {

Arrivals::Arrivals(const ExecutorSetup& setup, const Call& call, Handshake& handshake,
                   const ZeroCopySend& zero_copy_send, Mover& mover)
    : connections_(setup.links.connections()),
      call_(call),
      handshake_(handshake),
      zero_copy_send_(zero_copy_send),
      mover_(mover) {
  trial_.awaited.reserve(connections_.size());
}

/// Looks for the task that will consume the message. That is often a later one than the cursor's,
/// which waits for room that the peer announces only behind this message.
bool Arrivals::take(const Part& part, Cursor cursor) {
  const auto from_peer = [&](const Operand& source) {
    return source.place == Place::Link && connections_[source.link].peer == part.peer;
  };
  uint32_t earlier = 0;
  bool first = true;
  bool taken = false;
  const auto is_another = [&](const Task& task) {
    const bool current = std::exchange(first, false);
    const auto source = std::ranges::find_if(task.sources, from_peer);
    if (source == task.sources.end()) return true;
    const uint32_t message = mover_.queue(task, *source).next_message() + earlier++;
    if (message % kSlotsPerLink != part.slot) return true;
    taken = can_run_early(task, *source, current) && move_part(task, *source, part);
    return false;
  };
  while (!cursor.finished() && cursor.pass_pipeline_step(call_.tiles, is_another)) {
  }
  return taken;
}

/// Only the `current` task can use other messages, or slots.
bool Arrivals::can_run_early(const Task& task, const Operand& arriving, bool current) {
  if (call_.job->serial || (task.action == Action::Copy && task.sources.size() > 1)) return false;
  for (const Operand& source : task.sources) {
    if (source.place != Place::Link || &source == &arriving) continue;
    if (!current || !mover_.queue(task, source).has_message()) return false;
  }
  for (const Operand& target : task.targets) {
    if (target.place != Place::Link ||
        zero_copy_send_.source_for(task, target) != locator::kStaged) {
      continue;
    }
    if (!current || !mover_.queue(task, target).has_room()) return false;
  }
  trial_.reset();
  return handshake_.check_headers(trial_);
}

bool Arrivals::move_part(const Task& task, const Operand& arriving, const Part& part) {
  uint32_t& taken = mover_.queue(task, arriving).taken(part.slot);
  const uint32_t ratio = call_.widening(arriving);
  const uint64_t left = call_.length(task.sources[0], task.offset) - taken;
  if (part.offset != taken * ratio || part.bytes.size() > left * ratio ||
      part.bytes.size() % (size_of(call_.reduction.type) * ratio) != 0) {
    return false;
  }
  const auto bytes = static_cast<uint32_t>(part.bytes.size() / ratio);
  mover_.move_range(task, {taken, bytes, &arriving, part.bytes.data()});
  taken += bytes;
  return true;
}

}  // namespace rf::cpu
