// Times and checks calls. Every function is collective, and gives all processes the same answer.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "library.hpp"
#include "statistics.hpp"

namespace rf::bench {

struct Contender {
  Communicator* communicator;
  const Buffers* buffers;
};

struct Score {
  Summary seconds;                ///< a call, on the slowest rank
  std::optional<uint64_t> wrong;  ///< elements, on all ranks; empty if nothing was checked
};

struct Measurement {
  int64_t calls = 0;          ///< in each repeat
  std::vector<Score> scores;  ///< one for each contender
};

class Meter {
 public:
  Meter(const Options& options, const Ranks& ranks, double timeout_seconds);

  /// Puts random data that suits the case wherever its calls will read.
  void fill(const Case& what, const Buffers& buffers);
  Measurement measure(const Shape& shape, std::span<const Contender> contenders);
  /// Seconds a call, over that many plain calls.
  double time_calls(const Contender& contender, const Shape& shape, int calls);

 private:
  /// Calls that are timed together. With graphs, one for each local rank, they are replayed.
  struct Batch {
    Contender contender;
    Shape shape;
    int calls = 1;
    int replays = 1;
    std::vector<gpu::Graph> graphs{};
  };

  [[nodiscard]] Batch prepare(const Contender& contender, const Shape& shape, int calls) const;
  void enqueue(const Batch& batch) const;
  void finish(Communicator& communicator) const;
  double time(const Batch& batch);
  int64_t affordable_calls(const Shape& shape, std::span<const Contender> contenders);
  uint64_t count_wrong(const Contender& contender, const Shape& shape);
  Pattern next_pattern(const Case& what);

  const Options& options_;
  const Ranks& ranks_;
  Team& team_;
  size_t span_bytes_;
  double timeout_seconds_;
  uint64_t seed_ = 0;
};

}  // namespace rf::bench
