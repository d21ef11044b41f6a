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

// A rail has one chunk, so it gives a link one message a round and rounds may be a tick apart.
Schedule with_one_root(const Rails& rails, const Shape& shape) {
  const Position root = position_of(rails.placement(), shape.root);
  Timetable table;
  for (int rail = 0; rail < rails.count(); ++rail) {
    if (shape.collective == Collective::Broadcast) {
      broadcast_chunk(table, 0, rails.fork(rail, root, Flow::FromRoot), rail, input(rail));
    } else {
      reduce_chunk(table, 0, rails.fork(rail, root, Flow::ToRoot), rail, output(rail));
    }
  }
  return std::move(table).overlapped(rails.count(), 1);
}

// In a ring a chunk from every node can start at once, as none catches up with another. In a tree
// they would meet, so they take turns. Ticks only set the order: the gaps between them cost
// nothing.
Schedule with_every_root(const Rails& rails, const Shape& shape) {
  const bool ring = shape.algorithm == rfAlgoRing;
  const int64_t gap = int64_t{2} * rails.placement().ranks;
  Timetable table;
  for (const Ticket& ticket : rails.tickets()) {
    const int64_t tick = gap * (ring ? ticket.wave : ticket.turn);
    if (shape.collective == Collective::AllGather) {
      const Fork fork = rails.fork(ticket.rail, ticket.owner, Flow::FromRoot);
      broadcast_chunk(table, tick, fork, ticket.rank, input(0));
    } else {
      const Fork fork = rails.fork(ticket.rail, ticket.owner, Flow::ToRoot);
      reduce_chunk(table, tick, fork, ticket.rank, output(0));
    }
  }
  // Leaders of stars own no chunk of another's rail, so no link serves two rails the same way.
  const bool half_full = ring && (rails.count() == 1 || all_fully_linked(rails.placement()));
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

Schedule follow_rails(const Rails& rails, const Shape& shape) {
  return has_root(shape.collective) ? with_one_root(rails, shape) : with_every_root(rails, shape);
}

Schedule tree_schedule(const Placement& placement, const Shape& shape, int rank) {
  const Rails rails(placement, rfAlgoTree, rank);
  if (shape.collective != Collective::AllReduce) return follow_rails(rails, shape);
  Timetable table;
  for (int rail = 0; rail < rails.count(); ++rail) {
    const Fork fork = rails.fork(rail, rails.top(rail));
    all_reduce_chunk(table, fork, fork, rail, Form::Partial);
  }
  return std::move(table).overlapped(rails.count(), 1);
}

}  // namespace rf
