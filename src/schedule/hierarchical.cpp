// Across nodes: a node's ranks bring a chunk to the leader of its rail, and the leaders run a ring
// or a tree. The leader adds its node's elements in the step that handles the network's message,
// so the two levels form one pipeline.
#include <utility>

#include "schedule/algorithms.hpp"
#include "schedule/tree.hpp"

namespace rf {
namespace {

// Each rail is a ring all-reduce with a chunk for each node.
Schedule ring_all_reduce(const Rails& rails) {
  const int nodes = static_cast<int>(rails.placement().nodes.size());
  Timetable table;
  int chunk = 0;
  for (int node = 0; node < nodes; ++node) {
    for (int rail = 0; rail < rails.count(); ++rail) {
      const Position root = rails.leader(rail, node);
      all_reduce_chunk(table, rails.fork(rail, root, Flow::ToRoot),
                       rails.fork(rail, root, Flow::FromRoot), chunk++, Form::Partial);
    }
  }
  // A round's all-gather runs beside the next one's reduce-scatter. A rail uses a network link for
  // 2 (nodes - 1) ticks in a row, and a link in a node, which another rail may share, for `nodes`.
  return std::move(table).overlapped(chunk, rails.count() == 1 ? nodes - 1 : nodes);
}

Schedule all_reduce_at_top(const Rails& rails, int chunks, Form form) {
  Timetable table;
  for (int rail = 0; rail < chunks; ++rail) {
    const Fork fork = rails.fork(rail, rails.top(rail));
    all_reduce_chunk(table, fork, fork, rail, form);
  }
  return std::move(table).overlapped(chunks, 1);
}

/// Finishes a chunk at the top of its rail and carries it down to `owner`. Hanging the rail from
/// the owner would be shorter, but then the order of the sum would depend on the owner.
void reduce_at_top(Timetable& table, int tick, const Rails& rails, int rail, Position owner,
                   int chunk, Ref result) {
  const Fork fork = rails.fork(rail, rails.top(rail));
  const int toward_owner = rails.fork(rail, owner).parent;
  const Ref onward = toward_owner < 0 ? result : message(toward_owner, chunk);
  Step sum = add_up(fork, chunk, Form::Wide);
  if (fork.parent < 0) {
    sum.targets = {onward};
  } else if (toward_owner != fork.parent) {
    table.add(tick + fork.depth, pass_on(message(fork.parent, chunk), {onward}));
  }
  table.add(tick - fork.depth, std::move(sum));
}

// All three reductions add in one order, whatever the chunk or root, and round once.
Schedule reproducible(const Rails& rails, const Shape& shape) {
  if (shape.collective == Collective::AllReduce) {
    return all_reduce_at_top(rails, rails.count(), Form::Wide);
  }
  Timetable table;
  if (shape.collective == Collective::Reduce) {
    const Position root = position_of(rails.placement(), shape.root);
    for (int rail = 0; rail < rails.count(); ++rail) {
      reduce_at_top(table, 0, rails, rail, root, rail, output(rail));
    }
    return std::move(table).overlapped(rails.count(), 1);
  }
  for (const Ticket& ticket : rails.tickets()) {
    reduce_at_top(table, ticket.turn, rails, ticket.rail, ticket.owner, ticket.rank, output(0));
  }
  return std::move(table).one_by_one(1);
}

}  // namespace

Schedule hierarchical_schedule(const Placement& placement, const Shape& shape, int rank) {
  if (shape.collective == Collective::Barrier) {
    return all_reduce_at_top(Rails(placement, rfAlgoDirect, rank), 1, Form::Partial);
  }
  if (shape.algorithm == rfAlgoTree) return tree_schedule(placement, shape, rank);
  const Rails rails(placement, shape.algorithm, rank);
  if (shape.algorithm == rfAlgoDirect && reduces(shape.collective)) {
    return reproducible(rails, shape);
  }
  return shape.collective == Collective::AllReduce ? ring_all_reduce(rails)
                                                   : follow_rails(rails, shape);
}

}  // namespace rf
