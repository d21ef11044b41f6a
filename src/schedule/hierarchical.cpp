// Across nodes: a node's ranks bring a chunk to the leader of its lane, and the leaders run a ring
// or a tree. The leader adds its node's elements in the step that handles the network's message,
// so the two levels form one pipeline.
#include <utility>

#include "schedule/algorithms.hpp"
#include "schedule/tree.hpp"

namespace rf {
namespace {

// Each lane is a ring all-reduce with a chunk for each node.
Schedule ring_all_reduce(const Lanes& lanes) {
  const int nodes = static_cast<int>(lanes.placement().nodes.size());
  Timetable table;
  int chunk = 0;
  for (int node = 0; node < nodes; ++node) {
    for (int lane = 0; lane < lanes.count(); ++lane) {
      const Position root = lanes.leader(lane, node);
      all_reduce_chunk(table, lanes.fork(lane, root, Flow::ToRoot),
                       lanes.fork(lane, root, Flow::FromRoot), chunk++, Form::Partial);
    }
  }
  // A round's all-gather runs beside the next one's reduce-scatter. A lane uses a network link for
  // 2 (nodes - 1) ticks in a row, and a link in a node, which another lane may share, for `nodes`.
  return std::move(table).overlapped(chunk, lanes.count() == 1 ? nodes - 1 : nodes);
}

Schedule all_reduce_at_top(const Lanes& lanes, int chunks, Form form) {
  Timetable table;
  for (int lane = 0; lane < chunks; ++lane) {
    const Fork fork = lanes.fork(lane, lanes.top(lane));
    all_reduce_chunk(table, fork, fork, lane, form);
  }
  return std::move(table).overlapped(chunks, 1);
}

/// Finishes a chunk at the top of its lane and carries it down to `owner`. Hanging the lane from
/// the owner would be shorter, but then the order of the sum would depend on the owner.
void reduce_at_top(Timetable& table, int tick, const Lanes& lanes, int lane, Position owner,
                   int chunk, Ref result) {
  const Fork fork = lanes.fork(lane, lanes.top(lane));
  const int toward_owner = lanes.fork(lane, owner).parent;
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
Schedule reproducible(const Lanes& lanes, const Shape& shape) {
  if (shape.collective == Collective::AllReduce) {
    return all_reduce_at_top(lanes, lanes.count(), Form::Wide);
  }
  Timetable table;
  if (shape.collective == Collective::Reduce) {
    const Position root = position_of(lanes.placement(), shape.root);
    for (int lane = 0; lane < lanes.count(); ++lane) {
      reduce_at_top(table, 0, lanes, lane, root, lane, output(lane));
    }
    return std::move(table).overlapped(lanes.count(), 1);
  }
  for (const Ticket& ticket : lanes.tickets()) {
    reduce_at_top(table, ticket.turn, lanes, ticket.lane, ticket.owner, ticket.rank, output(0));
  }
  return std::move(table).one_by_one(1);
}

}  // namespace

Schedule hierarchical_schedule(const Placement& placement, const Shape& shape, int rank) {
  if (shape.collective == Collective::Barrier) {
    return all_reduce_at_top(Lanes(placement, rfAlgoDirect, rank), 1, Form::Partial);
  }
  if (shape.algorithm == rfAlgoTree) return tree_schedule(placement, shape, rank);
  const Lanes lanes(placement, shape.algorithm, rank);
  if (shape.algorithm == rfAlgoDirect && reduces(shape.collective)) {
    return reproducible(lanes, shape);
  }
  return shape.collective == Collective::AllReduce ? ring_all_reduce(lanes)
                                                   : follow_lanes(lanes, shape);
}

}  // namespace rf
