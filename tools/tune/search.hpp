// Looks for the fastest Tuning that is nowhere slower than the defaults.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/tuning.hpp"
#include "bench/statistics.hpp"

namespace rf::tune {

struct Point {
  Collective collective = Collective::AllReduce;
  uint64_t bytes = 0;  ///< of the call's count; a power of two
};

/// Seconds a call, by point and then by candidate.
using Times = std::vector<std::vector<bench::Summary>>;

class Timer {
 public:
  virtual ~Timer() = default;
  /// The candidates take turns at each point. With `check`, a wrong result throws.
  virtual Times time(std::span<const Tuning> candidates, std::span<const Point> points,
                     bool check) = 0;
  virtual void say(const std::string& progress) = 0;
};

struct Outcome {
  Tuning tuning;
  /// The defaults' time over the tuning's, from a measurement that took no part in choosing it.
  double mean_gain = 1;
  double least_gain = 1;
  double most_gain = 1;
};

/// `largest` bounds the larger buffer of a call.
Outcome search(const Tuning::Group& group, uint64_t largest, Timer& timer);

}  // namespace rf::tune
