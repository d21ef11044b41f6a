// The algorithms behind build_schedule, and the words they share. Private to this folder.
#pragma once

#include <utility>
#include <vector>

#include "schedule/schedule.hpp"

namespace rf {

constexpr Ref ref_to(Place place, int peer, int chunk, Form form = Form::Raw) {
  return {place, form, peer, static_cast<uint32_t>(chunk)};
}
constexpr Ref input(int chunk) { return ref_to(Place::Input, -1, chunk); }
constexpr Ref output(int chunk) { return ref_to(Place::Output, -1, chunk); }
constexpr Ref message(int peer, int chunk, Form form = Form::Raw) {
  return ref_to(Place::Link, peer, chunk, form);
}

/// `value` modulo `size`, never negative.
constexpr int wrap(int value, int size) { return ((value % size) + size) % size; }

/// A Copy of no chunks yet.
inline Step copies(uint32_t lag = 0) { return {Action::Copy, {}, {}, lag}; }

inline void add_copy(Step& step, Ref source, Ref target) {
  step.sources.push_back(source);
  step.targets.push_back(target);
}

/// A Copy where there is one target, else a Spread.
inline Step pass_on(Ref source, std::vector<Ref> targets, uint32_t lag = 0) {
  const Action action = targets.size() == 1 ? Action::Copy : Action::Spread;
  return {action, {source}, std::move(targets), lag};
}

// On one node, where a rank is its own seat. Only the direct ones serve a rank that is alone.
Schedule ring_schedule(const std::vector<int>& order, const Shape& shape, int rank);
Schedule direct_schedule(int ranks, const Shape& shape, int rank);
Schedule mapped_schedule(int ranks, const Shape& shape, int rank);  ///< direct, by Push or Pull

Schedule tree_schedule(const Placement& placement, const Shape& shape, int rank);
Schedule hierarchical_schedule(const Placement& placement, const Shape& shape, int rank);
Schedule reach_within_node(const Placement& placement, const Shape& shape, int rank);

}  // namespace rf
