// The ring: a rank receives from the one before it and sends to the one after it.
#include <algorithm>

#include "schedule/algorithms.hpp"

namespace rf {
namespace {

/// The ring as one rank sees it. Chunk r starts or ends at rank r.
class Ring {
 public:
  Ring(const std::vector<int>& order, int rank) : order_(order), place_(place_of(rank)) {}

  [[nodiscard]] int size() const { return static_cast<int>(order_.size()); }
  /// The rank that many hops before this one.
  [[nodiscard]] int behind(int hops) const { return order_[wrap(place_ - hops, size())]; }
  [[nodiscard]] int hops_from(int rank) const { return wrap(place_ - place_of(rank), size()); }

  /// A message that holds the elements of `addends` ranks.
  [[nodiscard]] Ref receive(int chunk, int addends = 1) const {
    return message(behind(1), chunk, form(addends));
  }
  [[nodiscard]] Ref send(int chunk, int addends = 1) const {
    return message(behind(-1), chunk, form(addends));
  }

 private:
  static Form form(int addends) { return addends == 1 ? Form::Raw : Form::Partial; }
  [[nodiscard]] int place_of(int rank) const {
    return static_cast<int>(std::ranges::find(order_, rank) - order_.begin());
  }

  const std::vector<int>& order_;
  int place_;
};

/// Adds this rank's elements to a chunk that `before` ranks have added to. The last one finishes.
Step add_own(const Ring& ring, int chunk, int before, Ref result) {
  if (before == 0) return pass_on(input(chunk), {ring.send(chunk)});
  const std::vector<Ref> addends{ring.receive(chunk, before), input(chunk)};
  if (before == ring.size() - 1) return {Action::Finish, addends, {result}};
  return {Action::Reduce, addends, {ring.send(chunk, before + 1)}};
}

/// Keeps a chunk that has come `hops` hops, and forwards it unless it has been everywhere.
Step keep(const Ring& ring, Ref source, int chunk, int hops) {
  if (hops == ring.size() - 1) return pass_on(source, {output(chunk)});
  return pass_on(source, {ring.send(chunk), output(chunk)});
}

void reduce_scatter(const Ring& ring, Ref result, std::vector<Step>& steps) {
  for (int hop = 0; hop < ring.size(); ++hop) {
    steps.push_back(add_own(ring, ring.behind(hop + 1), hop, result));
  }
}

/// All-gather, once every rank has sent its own chunk.
void circulate(const Ring& ring, std::vector<Step>& steps) {
  for (int hop = 1; hop < ring.size(); ++hop) {
    const int chunk = ring.behind(hop);
    steps.push_back(keep(ring, ring.receive(chunk), chunk, hop));
  }
}

}  // namespace

Schedule ring_schedule(const std::vector<int>& order, const Shape& shape, int rank) {
  const Ring ring(order, rank);
  // Each step waits for the one before it on another rank, so a second round fills the wait.
  Schedule schedule{.chunks = 1, .interleave = 2, .steps = {}};
  std::vector<Step>& steps = schedule.steps;
  switch (shape.collective) {
    case Collective::AllReduce:
      schedule.chunks = ring.size();
      reduce_scatter(ring, output(rank), steps);
      steps.back().targets.push_back(ring.send(rank));
      circulate(ring, steps);
      break;
    case Collective::ReduceScatter:
      reduce_scatter(ring, output(0), steps);
      break;
    case Collective::AllGather:
      steps.push_back(keep(ring, input(0), rank, 0));
      circulate(ring, steps);
      break;
    case Collective::Broadcast: {
      const int hops = ring.hops_from(shape.root);
      steps.push_back(keep(ring, hops == 0 ? input(0) : ring.receive(0), 0, hops));
      break;
    }
    default:  // Reduce: the chain starts after the root
      steps.push_back(
          add_own(ring, 0, wrap(ring.hops_from(shape.root) - 1, ring.size()), output(0)));
  }
  return schedule;
}

}  // namespace rf
