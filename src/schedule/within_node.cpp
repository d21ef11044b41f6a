// Zero-copy across nodes: the hierarchical schedule, less the messages inside a node that only
// carry a rank's own elements out of its Input, or a result into its Output. Messages between nodes
// stay as they are, so each node chooses for itself.
#include <algorithm>

#include "schedule/algorithms.hpp"
#include "schedule/rails.hpp"

namespace rf {
namespace {

/// One end of a message: an operand of a step.
struct MessageEnd {
  size_t step;
  size_t operand;
};

/// The messages to or from `peer`, in the order in which a round has them.
std::vector<MessageEnd> messages_with(const Schedule& schedule, int peer,
                                      std::vector<Ref> Step::* side) {
  std::vector<MessageEnd> ends;
  for (size_t step = 0; step < schedule.steps.size(); ++step) {
    const std::vector<Ref>& refs = schedule.steps[step].*side;
    for (size_t i = 0; i < refs.size(); ++i) {
      if (refs[i].place == Place::Link && refs[i].peer == peer) ends.push_back({step, i});
    }
  }
  std::ranges::stable_sort(ends, {},
                           [&](const MessageEnd& end) { return schedule.steps[end.step].lag; });
  return ends;
}

/// Marks an operand that has nothing left to do.
constexpr Ref kGone = message(-1, 0);

bool is_gone(const Ref& ref) { return ref.place == Place::Link && ref.peer < 0; }

/// What stands for a message at its two ends.
struct Shortcut {
  Ref target;
  Ref source;
};

Shortcut shorten(Reach reach, int from, const Schedule& sender, MessageEnd sent, int to,
                 const Schedule& receiver, MessageEnd received) {
  const Step& sending = sender.steps[sent.step];
  const Step& receiving = receiver.steps[received.step];
  const Shortcut unchanged{sending.targets[sent.operand], receiving.sources[received.operand]};
  if (sending.action == Action::Copy || sending.action == Action::Spread) {
    const Ref& origin = sending.sources[sending.action == Action::Copy ? sent.operand : 0];
    if (origin.place == Place::Input) {
      return {kGone, ref_to(Place::PeerInput, from, static_cast<int>(origin.chunk))};
    }
  }
  if (receiving.action != Action::Copy ||
      receiving.targets[received.operand].place != Place::Output) {
    return unchanged;
  }
  const auto chunk = static_cast<int>(receiving.targets[received.operand].chunk);
  if (reach == Reach::Push) return {ref_to(Place::PeerOutput, to, chunk), kGone};
  if (!holds_results(sending, true)) return unchanged;
  return {ref_to(Place::Token, to, chunk), ref_to(Place::PeerOutput, from, chunk)};
}

void drop_what_is_gone(Schedule& schedule) {
  for (Step& step : schedule.steps) {
    for (size_t pair = 0; step.action == Action::Copy && pair < step.sources.size(); ++pair) {
      if (is_gone(step.sources[pair]) || is_gone(step.targets[pair])) {
        step.sources[pair] = step.targets[pair] = kGone;
      }
    }
    std::erase_if(step.sources, is_gone);
    std::erase_if(step.targets, is_gone);
  }
  std::erase_if(schedule.steps, [](const Step& step) { return step.targets.empty(); });
}

}  // namespace

Schedule reach_within_node(const Placement& placement, const Shape& shape, int rank) {
  const Schedule staged = hierarchical_schedule(placement, shape, rank);
  Schedule shortened = staged;

  for (const int peer : placement.nodes[position_of(placement, rank).node].ranks) {
    if (peer == rank) continue;
    const auto sends = messages_with(staged, peer, &Step::targets);
    const auto receives = messages_with(staged, peer, &Step::sources);
    if (sends.empty() && receives.empty()) continue;
    const Schedule theirs = hierarchical_schedule(placement, shape, peer);

    const auto their_receives = messages_with(theirs, rank, &Step::sources);
    for (size_t i = 0; i < sends.size(); ++i) {
      shortened.steps[sends[i].step].targets[sends[i].operand] =
          shorten(shape.reach, rank, staged, sends[i], peer, theirs, their_receives.at(i)).target;
    }
    const auto their_sends = messages_with(theirs, rank, &Step::targets);
    for (size_t i = 0; i < receives.size(); ++i) {
      shortened.steps[receives[i].step].sources[receives[i].operand] =
          shorten(shape.reach, peer, theirs, their_sends.at(i), rank, staged, receives[i]).source;
    }
  }
  drop_what_is_gone(shortened);
  return shortened;
}

}  // namespace rf
