// Zero-copy across nodes: the hierarchical schedule, less the messages inside a node that only
// carry a rank's own elements out of its Input, or a result into its Output. Messages between nodes
// stay as they are, so each node chooses for itself.
#include <algorithm>
#include <optional>

#include "schedule/algorithms.hpp"
#include "schedule/rails.hpp"

namespace rf {
namespace {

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

bool only_passes_on(const Step& step) {
  return (step.action == Action::Copy || step.action == Action::Spread) && step.sources.size() == 1;
}

/// What stands for a message at its two ends. An end without a Ref has nothing left to do.
struct Shortcut {
  std::optional<Ref> target;
  std::optional<Ref> source;
};

Shortcut shorten(Reach reach, int from, const Step& sending, const Ref& sent, int to,
                 const Step& receiving, const Ref& received) {
  if (only_passes_on(sending) && sending.sources[0].place == Place::Input) {
    return {{}, ref_to(Place::PeerInput, from, static_cast<int>(sending.sources[0].chunk))};
  }
  if (!only_passes_on(receiving) || receiving.targets.size() != 1 ||
      receiving.targets[0].place != Place::Output) {
    return {sent, received};
  }
  const auto chunk = static_cast<int>(receiving.targets[0].chunk);
  if (reach == Reach::Push) return {ref_to(Place::PeerOutput, to, chunk), {}};
  if (std::ranges::find(sending.targets, Place::Output, &Ref::place) == sending.targets.end()) {
    return {sent, received};
  }
  return {ref_to(Place::Token, to, chunk), ref_to(Place::PeerOutput, from, chunk)};
}

}  // namespace

Schedule reach_within_node(const Placement& placement, const Shape& shape, int rank) {
  const Schedule staged = hierarchical_schedule(placement, shape, rank);
  Schedule shortened = staged;
  const Ref gone = message(-1, 0);
  for (const int peer : placement.nodes[position_of(placement, rank).node].ranks) {
    if (peer == rank) continue;
    const auto sends = messages_with(staged, peer, &Step::targets);
    const auto receives = messages_with(staged, peer, &Step::sources);
    if (sends.empty() && receives.empty()) continue;
    const Schedule theirs = hierarchical_schedule(placement, shape, peer);

    const auto their_receives = messages_with(theirs, rank, &Step::sources);
    for (size_t i = 0; i < sends.size(); ++i) {
      const Step& mine = staged.steps[sends[i].step];
      const Step& other = theirs.steps[their_receives.at(i).step];
      shortened.steps[sends[i].step].targets[sends[i].operand] =
          shorten(shape.reach, rank, mine, mine.targets[sends[i].operand], peer, other,
                  other.sources[their_receives[i].operand])
              .target.value_or(gone);
    }
    const auto their_sends = messages_with(theirs, rank, &Step::targets);
    for (size_t i = 0; i < receives.size(); ++i) {
      const Step& mine = staged.steps[receives[i].step];
      const Step& other = theirs.steps[their_sends.at(i).step];
      shortened.steps[receives[i].step].sources[receives[i].operand] =
          shorten(shape.reach, peer, other, other.targets[their_sends[i].operand], rank, mine,
                  mine.sources[receives[i].operand])
              .source.value_or(gone);
    }
  }
  const auto is_gone = [](const Ref& ref) { return ref.place == Place::Link && ref.peer < 0; };
  for (Step& step : shortened.steps) {
    std::erase_if(step.sources, is_gone);
    std::erase_if(step.targets, is_gone);
  }
  std::erase_if(shortened.steps,
                [](const Step& step) { return step.sources.empty() || step.targets.empty(); });
  return shortened;
}

}  // namespace rf
