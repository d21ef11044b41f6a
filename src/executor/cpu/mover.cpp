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

Mover::Mover(const ExecutorSetup& setup, const Port& port, const Call& call, Handshake& handshake,
             ZeroCopySend& zero_copy_send)
    : links_(setup.links),
      connections_(setup.links.connections()),
      crowded_(setup.crowded),
      call_(call),
      handshake_(handshake),
      zero_copy_send_(zero_copy_send) {
  const InboxLayout& layout = setup.sizing.layout;
  for (uint32_t channel = 0; channel < layout.channels; ++channel) {
    for (uint32_t link = 0; link < connections_.size(); ++link) {
      queues_.emplace_back(port, connections_[link], channel, links_.outbox(),
                           links_.peer_outbox(link));
    }
  }
}

bool Mover::is_ready(const Task& task, Attempt& attempt) {
  const auto await = [&](const Operand& operand) {
    attempt.awaited.push_back(connections_[operand.link].peer);
    return false;
  };
  // Data from a rank whose call differs must not be passed on to ranks that cannot see its header.
  bool needs_headers = false;
  for (const Operand& source : task.sources) {
    if (!takes_message(source)) continue;
    const ChannelEnd& end = queue(task, source);
    if (!end.has_message()) return await(source);
    __builtin_prefetch(end.message(source.is_shared));
    needs_headers = true;
  }
  for (const Operand& target : task.targets) {
    if (sends_message(target) && !queue(task, target).has_room()) return await(target);
    needs_headers |= target.is_result && handshake_.offers_output();
  }
  return !needs_headers || handshake_.check_headers(attempt);
}

void Mover::send(const Task& task, const Operand& target) {
  ChannelEnd& end = queue(task, target);
  const uint64_t from = zero_copy_send_.source_for(task, target);
  const uint64_t to = is_direct(target) ? handshake_.remote_output(target.link) +
                                              call_.offset_of(target, task.offset)
                                        : locator::kStaged;
  const bool has_data = target.place == Place::Link;
  end.send(from, to, has_data ? call_.length(target, task.offset) * call_.widening(target) : 0,
           target.is_shared);
  if (from != locator::kStaged) zero_copy_send_.sent(end, connections_[target.link].peer);
  ring(links_.peer_doorbell(target.link), crowded_);
}

void Mover::run(const Task& task) {
  uint32_t taken = 0;  // only the last message to arrive can have been
  for (const Operand& source : task.sources) {
    if (source.place != Place::Link) continue;
    ChannelEnd& end = queue(task, source);
    taken += std::exchange(end.taken(end.next_message()), 0);
  }
  move_range(task, {taken, call_.tiles.bytes - taken});
  for (const Operand& target : task.targets) {
    if (sends_message(target)) send(task, target);
  }
  for (const Operand& source : task.sources) {
    if (!takes_message(source)) continue;
    queue(task, source).consume(source.is_shared);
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
    return length(operand) == 0 ? nullptr : buffer + call_.offset_of(operand, offset);
  };

  for (size_t i = 0; i < task.sources.size(); ++i) {
    const Operand& source = task.sources[i];
    const bool own = source.place == Place::Input;
    const std::byte* data = nullptr;
    if (&source == range.arriving) {
      data = range.arrived;
    } else if (is_direct(source)) {
      data = within(call_.job->output.data(), source);
    } else if (source.place == Place::Link) {
      data = queue(task, source).message(source.is_shared) + taken * call_.widening(source);
    } else if (own) {
      data = within(call_.job->input.data(), source);
    } else {
      const Handshake::PeerBuffers& peer = handshake_.buffers(source.link);
      data = within(source.place == Place::PeerInput ? peer.input : peer.output, source);
    }
    sources[i] = {data, source.form, own};
  }
  size_t written = 0;
  for (bool in_outbox = false; const Operand& target : task.targets) {
    if (target.place == Place::Token || (target.is_shared && std::exchange(in_outbox, true)) ||
        zero_copy_send_.source_for(task, target) != locator::kStaged) {
      continue;
    }
    const Target place{target.place == Place::Link ? queue(task, target).room(target.is_shared) +
                                                         taken * call_.widening(target)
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
