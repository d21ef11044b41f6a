// What the direct schedules share: one rank's view of a node where all reach all.
#pragma once

#include <vector>

#include "schedule/algorithms.hpp"

namespace rf {

struct AllPairs {
  int ranks;
  int rank;
  int root;

  /// The other ranks, from the next one on, so that they don't all turn to the same peer at once.
  [[nodiscard]] std::vector<int> peers() const {
    std::vector<int> others;
    for (int i = 1; i < ranks; ++i) others.push_back((rank + i) % ranks);
    return others;
  }

  /// Broadcast and Reduce give a chunk to each rank but the root, whose links then carry the
  /// message only once. These are those ranks, without this one.
  [[nodiscard]] std::vector<int> workers() const {
    std::vector<int> others = peers();
    std::erase(others, root);
    return others;
  }
  [[nodiscard]] int chunk_of(int worker) const { return worker < root ? worker : worker - 1; }

  /// Combines every rank's `chunk` in rank order, finding those of peers at `place`.
  [[nodiscard]] Step finish(Place place, int chunk, Ref result, uint32_t lag = 0) const {
    Step step{Action::Finish, {}, {result}, lag};
    for (int from = 0; from < ranks; ++from) {
      step.sources.push_back(from == rank ? input(chunk) : ref_to(place, from, chunk));
    }
    return step;
  }

  /// The root's own Output in a Broadcast that is cut into a chunk for each worker.
  [[nodiscard]] Step keep_all() const {
    Step step = copies();
    for (int chunk = 0; chunk < ranks - 1; ++chunk) add_copy(step, input(chunk), output(chunk));
    return step;
  }

  /// A step of the root of a Reduce: it takes the workers' results.
  [[nodiscard]] Step take_results(uint32_t lag) const {
    Step step = copies(lag);
    for (const int peer : workers()) {
      add_copy(step, message(peer, chunk_of(peer)), output(chunk_of(peer)));
    }
    return step;
  }
};

inline Schedule in_chunks(int chunks, std::vector<Step> steps) {
  return {.chunks = static_cast<uint32_t>(chunks), .interleave = 1, .steps = std::move(steps)};
}

}  // namespace rf
