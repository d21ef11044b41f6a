// Collectives on spanning trees. A chunk moves one level in a tick.
#pragma once

#include "schedule/rails.hpp"
#include "schedule/timetable.hpp"

namespace rf {

/// Adds this rank's elements to its children's and sends that to its parent, as `form`. At the
/// root it is a Finish that has no targets yet.
Step add_up(const Fork& fork, int chunk, Form form);

/// Keeps a chunk and hands it to the children. It comes from the parent, or from `own` at the root.
Step hand_down(const Fork& fork, int chunk, Ref own);

/// Adds a chunk up along `up`, finishes it at tick 0, and hands it down along `down`.
void all_reduce_chunk(Timetable& table, const Fork& up, const Fork& down, int chunk, Form form);

/// Broadcast, Reduce, AllGather or ReduceScatter: each chunk follows its rail, hung from the rank
/// where it starts or ends, and so crosses each link of the rail once.
Schedule follow_rails(const Rails& rails, const Shape& shape);

}  // namespace rf
