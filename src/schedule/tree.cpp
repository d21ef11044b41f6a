// The double binary tree: half of the chunks take each tree, and a rank that is inner in one is a
// leaf in the other, so all links are busy both ways.
#include "schedule/tree.hpp"

#include <utility>

#include "schedule/algorithms.hpp"

namespace rf {
namespace {

std::vector<Ref> children_and_output(const Fork& fork, int chunk) {
  std::vector<Ref> targets;
  targets.reserve(fork.children.size() + 1);
  for (const Branch::Child& child : fork.children) targets.push_back(message(child.id, chunk));
  targets.push_back(output(chunk));
  return targets;
}

void broadcast_chunk(Timetable& table, int64_t start, const Fork& fork, int chunk, Ref own) {
  table.add(start + fork.depth, hand_down(fork, chunk, own));
}

void reduce_chunk(Timetable& table, int64_t end, const Fork& fork, int chunk, Ref result) {
  Step step = add_up(fork, chunk, Form::Partial);
  if (fork.parent < 0) step.targets = {result};
  table.add(end - fork.depth, std::move(step));
}

// A lane has one chunk, so it gives a link one message a round and rounds may be a tick apart.
Schedule with_one_root(const Lanes& lanes, const Shape& shape) {
  const Position root = position_of(lanes.placement(), shape.root);
  Timetable table;
  for (int lane = 0; lane < lanes.count(); ++lane) {
    if (shape.collective == Collective::Broadcast) {
      broadcast_chunk(table, 0, lanes.fork(lane, root, Flow::FromRoot), lane, input(lane));
    } else {
      reduce_chunk(table, 0, lanes.fork(lane, root, Flow::ToRoot), lane, output(lane));
    }
  }
  return std::move(table).overlapped(lanes.count(), 1);
}

// In a ring a chunk from every node can start at once, as none catches up with another. In a tree
// they would meet, so they take turns. Ticks only set the order: the gaps between them cost
// nothing.
Schedule with_every_root(const Lanes& lanes, const Shape& shape) {
  const bool ring = shape.algorithm == rfAlgoRing;
  const int64_t gap = int64_t{2} * lanes.placement().ranks;
  Timetable table;
  for (const Ticket& ticket : lanes.tickets()) {
    const int64_t tick = gap * (ring ? ticket.wave : ticket.turn);
    if (shape.collective == Collective::AllGather) {
      const Fork fork = lanes.fork(ticket.lane, ticket.owner, Flow::FromRoot);
      broadcast_chunk(table, tick, fork, ticket.rank, input(0));
    } else {
      const Fork fork = lanes.fork(ticket.lane, ticket.owner, Flow::ToRoot);
      reduce_chunk(table, tick, fork, ticket.rank, output(0));
    }
  }
  // Leaders of stars own no chunk of another's lane, so no link serves two lanes the same way.
  const bool half_full = ring && (lanes.count() == 1 || all_fully_linked(lanes.placement()));
  return std::move(table).one_by_one(half_full ? 2 : 1);
}

}  // namespace

Step add_up(const Fork& fork, int chunk, Form form) {
  const bool root = fork.parent < 0;
  if (!root && fork.children.empty()) return pass_on(input(chunk), {message(fork.parent, chunk)});
  Step step{root ? Action::Finish : Action::Reduce, {}, {}};
  step.sources.reserve(fork.children.size() + 1);
  for (const Branch::Child& child : fork.children) {
    step.sources.push_back(message(child.id, chunk, child.leaf ? Form::Raw : form));
  }
  step.sources.insert(step.sources.begin() + fork.earlier, input(chunk));
  if (!root) step.targets = {message(fork.parent, chunk, form)};
  return step;
}

Step hand_down(const Fork& fork, int chunk, Ref own) {
  return pass_on(fork.parent < 0 ? own : message(fork.parent, chunk),
                 children_and_output(fork, chunk));
}

void all_reduce_chunk(Timetable& table, const Fork& up, const Fork& down, int chunk, Form form) {
  Step sum = add_up(up, chunk, form);
  if (up.parent < 0) {
    sum.targets = children_and_output(down, chunk);
  } else {
    table.add(down.depth, hand_down(down, chunk, {}));
  }
  table.add(-up.depth, std::move(sum));
}

Schedule follow_lanes(const Lanes& lanes, const Shape& shape) {
  return has_root(shape.collective) ? with_one_root(lanes, shape) : with_every_root(lanes, shape);
}

Schedule tree_schedule(const Placement& placement, const Shape& shape, int rank) {
  const Lanes lanes(placement, rfAlgoTree, rank);
  if (shape.collective != Collective::AllReduce) return follow_lanes(lanes, shape);
  Timetable table;
  for (int lane = 0; lane < lanes.count(); ++lane) {
    const Fork fork = lanes.fork(lane, lanes.top(lane));
    all_reduce_chunk(table, fork, fork, lane, Form::Partial);
  }
  return std::move(table).overlapped(lanes.count(), 1);
}

}  // namespace rf
