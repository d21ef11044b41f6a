#include "schedule/proof.hpp"

#include <algorithm>

namespace rf::test {
namespace {

bool cuts_buffers(Collective c) {
  return c == Collective::AllReduce || c == Collective::Broadcast || c == Collective::Reduce ||
         c == Collective::Barrier;
}

class StepRules {
 public:
  explicit StepRules(const Plan& plan) : plan_(plan), last_use_(plan.placement.ranks) {}

  void check(int rank) {
    rank_ = rank;
    const Schedule& schedule = plan_.schedules[rank];
    const Schedule& first = plan_.schedules.front();
    require(schedule.chunks == first.chunks && schedule.interleave == first.interleave,
            "its chunks or interleave differ from rank 0's");
    require(schedule.chunks == 1 || cuts_buffers(plan_.shape.collective), "it cuts up a chunk");
    require(schedule.chunks > 0 && schedule.interleave > 0, "it has no chunks or no interleave");
    require(!is_one_push() || schedule.steps.size() <= 1, "Push takes two steps");
    for (const Step& step : schedule.steps) {
      check_arity(step);
      ++side_;
      for (const Ref& source : step.sources) check_source(source);
      ++side_;
      for (const Ref& target : step.targets) check_target(step, target);
      if (cuts_buffers(plan_.shape.collective)) check_lengths(step);
    }
  }

 private:
  void require(bool holds, const char* fault) const {
    if (!holds) flaw("rank {}: {}", rank_, fault);
  }

  [[nodiscard]] bool is_one_push() const {
    return plan_.shape.reach == Reach::Push && plan_.placement.nodes.size() == 1;
  }

  void check_arity(const Step& step) const {
    const size_t sources = step.sources.size();
    const size_t targets = step.targets.size();
    require(std::min(sources, targets) > 0, "a step has no source or no target");
    require(std::max(sources, targets) <= kMaxStepRefs, "a step is too wide");
    require(step.action != Action::Copy || sources == targets, "a Copy isn't in pairs");
    require(step.action != Action::Spread || sources == 1, "a Spread has several sources");
  }

  void check_lengths(const Step& step) const {
    const auto same = [](const Ref& a, const Ref& b) { return a.chunk == b.chunk; };
    const auto as_first = [&](const Ref& ref) { return same(ref, step.sources.front()); };
    using std::ranges::all_of;
    require(step.action == Action::Copy
                ? std::ranges::equal(step.sources, step.targets, same)
                : all_of(step.sources, as_first) && all_of(step.targets, as_first),
            "a step mixes chunks, whose lengths may differ");
  }

  int owner(const Ref& ref) const {
    if (ref.place == Place::Input || ref.place == Place::Output) return rank_;
    require(ref.peer >= 0 && ref.peer < plan_.placement.ranks && ref.peer != rank_,
            "a peer is the rank itself, or no rank");
    require(ref.place == Place::Link || plan_.shape.reach != Reach::Staged,
            "a staged step reaches a peer's buffer");
    return ref.peer;
  }

  void check_message(int peer) {
    require(!is_one_push(), "Push sends a message");
    require(std::exchange(last_use_[peer], side_) != side_, "a step uses a link twice");
  }

  void check_source(const Ref& ref) {
    require(ref.place != Place::Output && ref.place != Place::Token, "a target is read");
    const int from = owner(ref);
    if (is_receive(ref)) {
      check_message(from);
    } else {
      require(ref.chunk < input_chunks(plan_, from), "a step reads outside an Input");
    }
  }

  void check_target(const Step& step, const Ref& ref) {
    require(ref.place != Place::Input && ref.place != Place::PeerInput, "an Input is written");
    require(ref.place != Place::Token || step.action != Action::Copy, "a Copy sends a Token");
    require(ref.place != Place::PeerOutput || plan_.shape.reach == Reach::Push,
            "only Push may write a peer's buffer");
    const int to = owner(ref);
    if (is_send(ref)) {
      check_message(to);
    } else {
      require(ref.chunk < output_chunks(plan_, to), "a step writes outside an Output");
    }
  }

  const Plan& plan_;
  int rank_ = 0;
  uint64_t side_ = 0;               ///< numbers the lists of sources and of targets
  std::vector<uint64_t> last_use_;  ///< for each peer, the last list that named its link
};

std::vector<uint32_t> calls_for(const Plan& plan, Effort effort) {
  uint32_t most_lag = 0;
  for (const Schedule& schedule : plan.schedules) {
    for (const Step& step : schedule.steps) most_lag = std::max(most_lag, step.lag);
  }
  // Past the greatest lag all pipeline steps are alike. This many rounds have two such, and a part
  // of one.
  const uint32_t steady = ((most_lag + 2) * plan.schedules.front().interleave) + 1;
  if (effort == Effort::Short) return {3};
  if (effort == Effort::Steady) return {1, steady, 2};
  std::vector<uint32_t> calls(kSlotsPerLink + 1, 1);
  for (uint32_t rounds = 2; rounds <= steady + (2 * kSlotsPerLink); ++rounds) {
    calls.push_back(rounds);
  }
  return calls;
}

}  // namespace

Plan::Plan(const Placement& where, const Shape& what) : placement(where), shape(what) {
  for (int rank = 0; rank < placement.ranks; ++rank) {
    schedules.push_back(build_schedule(placement, shape, rank));
  }
}

uint32_t input_chunks(const Plan& plan, int rank) {
  const Collective c = plan.shape.collective;
  if ((c == Collective::Broadcast || c == Collective::Scatter) && rank != plan.shape.root) return 0;
  if (cuts_buffers(c)) return plan.schedules.front().chunks;
  return c == Collective::AllGather || c == Collective::Gather ? 1 : plan.placement.ranks;
}

uint32_t output_chunks(const Plan& plan, int rank) {
  const Collective c = plan.shape.collective;
  if ((c == Collective::Reduce || c == Collective::Gather) && rank != plan.shape.root) return 0;
  if (cuts_buffers(c)) return plan.schedules.front().chunks;
  return c == Collective::ReduceScatter || c == Collective::Scatter ? 1 : plan.placement.ranks;
}

void check_steps(const Plan& plan) {
  StepRules rules(plan);
  for (int rank = 0; rank < plan.placement.ranks; ++rank) rules.check(rank);
}

Formula prove(const Plan& plan, Effort effort) {
  check_steps(plan);
  const Wires wires(plan);
  Formula formula = check_values(plan, wires);
  static_cast<void>(wires.run(calls_for(plan, effort)));
  return formula;
}

}  // namespace rf::test
