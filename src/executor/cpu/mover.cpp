#include "executor/cpu/mover.hpp"

#include <array>
#include <utility>

namespace rf::cpu {
namespace {

bool takes_message(const Operand& source) {
  return source.place == Place::Link || source.place == Place::PeerOutput;
}

bool sends_message(const Operand& target) {
  return target.place == Place::Link || target.place == Place::Token;
}

}  // namespace

Mover::Mover(const ExecutorSetup& setup, bool crowded, const Call& call, Handshake& handshake,
             ZeroCopySend& zero_copy_send)
    : links_(setup.links),
      ends_(setup.links.ends()),
      crowded_(crowded),
      call_(call),
      handshake_(handshake),
      zero_copy_send_(zero_copy_send) {
  const InboxLayout& layout = setup.sizing.layout;
  for (uint32_t channel = 0; channel < layout.channels; ++channel) {
    for (const LinkEnds& link : ends_) {
      queues_.emplace_back(link, layout, layout.pair_queues + channel);
    }
  }
}

bool Mover::is_ready(const Task& task, Attempt& attempt) {
  const auto await = [&](const Operand& operand) {
    attempt.awaited.push_back(ends_[operand.link].peer);
    return false;
  };
  bool receives = false;
  for (const Operand& source : task.sources) {
    if (!takes_message(source)) continue;
    const Queue& end = queue(task, source);
    if (!end.has_message()) return await(source);
    __builtin_prefetch(end.message());
    receives = true;
  }
  for (const Operand& target : task.targets) {
    if (sends_message(target) && !queue(task, target).has_room()) return await(target);
  }
  // Data from a rank whose call differs must not be passed on to ranks that cannot see its header.
  return !receives || handshake_.check_headers(attempt);
}

void Mover::run(const Task& task) {
  uint32_t taken = 0;  // only the last message to arrive can have been
  for (const Operand& source : task.sources) {
    if (source.place != Place::Link) continue;
    Queue& end = queue(task, source);
    taken += std::exchange(end.taken(end.next_message()), 0);
  }
  move_range(task, {taken, call_.tiles.bytes - taken});
  for (const Operand& target : task.targets) {
    if (!sends_message(target)) continue;
    Queue& end = queue(task, target);
    if (const std::byte* loan = zero_copy_send_.loan_for(task, target)) {
      zero_copy_send_.lend(task, target, end.next_room(), loan);
    }
    const bool has_data = target.place == Place::Link;
    end.send(has_data ? call_.length(target, task.offset) * call_.widening(target) : 0);
    ring(links_.peer_doorbell(target.link), crowded_);
  }
  for (const Operand& source : task.sources) {
    if (!takes_message(source)) continue;
    queue(task, source).consume();
    ring(links_.peer_doorbell(source.link), crowded_);
  }
}

void Mover::move_range(const Task& task, const Range& range) {
  // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): clearing them costs more than a small call
  std::array<Source, kMaxStepRefs> sources;
  std::array<Target, kMaxStepRefs> targets;
  // NOLINTEND(cppcoreguidelines-pro-type-member-init)
  const size_t taken = range.begin;
  const uint64_t offset = task.offset + taken;
  const auto length = [&](const Operand& operand) {
    return call_.chunks.length(operand.chunk, offset, range.most);
  };
  const auto within = [&](std::byte* buffer, const Operand& operand) {
    return length(operand) == 0 ? nullptr : call_.at(buffer, operand, offset);
  };

  for (size_t i = 0; i < task.sources.size(); ++i) {
    const Operand& source = task.sources[i];
    const bool own = source.place == Place::Input;
    const std::byte* data = nullptr;
    if (&source == range.arriving) {
      data = range.arrived;
    } else if (source.place == Place::Link) {
      data = queue(task, source).message() + taken * call_.widening(source);
    } else if (own) {
      data = within(call_.job->input.data(), source);
    } else {
      const Handshake::PeerBuffers& peer = handshake_.buffers(source.link);
      data = within(source.place == Place::PeerInput ? peer.input : peer.output, source);
    }
    sources[i] = {data, source.form, own};
  }
  size_t written = 0;
  for (const Operand& target : task.targets) {
    if (target.place == Place::Token || zero_copy_send_.loan_for(task, target) != nullptr) continue;
    const Target place{target.place == Place::Link
                           ? queue(task, target).room() + taken * call_.widening(target)
                           : within(call_.job->output.data(), target),
                       target.form};
    if (task.action == Action::Copy) {
      const auto pair = static_cast<size_t>(&target - task.targets.data());
      move(Action::Spread, {&sources[pair], 1}, {&place, 1}, length(task.sources[pair]));
    } else {
      targets[written++] = place;
    }
  }
  if (written > 0) {
    move(task.action, {sources.data(), task.sources.size()}, {targets.data(), written},
         length(task.sources[0]));
  }
}

void Mover::move(Action action, std::span<const Source> sources, std::span<const Target> targets,
                 uint32_t bytes) const {
  if (bytes == 0) return;
  if (action == Action::Spread && !(sources[0].own && call_.reduction.op == Op::PreMulSum)) {
    spread(sources[0].data, targets, bytes);
  } else {
    reduce(call_.reduction, sources, targets, bytes, action == Action::Finish);
  }
}

}  // namespace rf::cpu
