// What one more communicator costs, in time and in device memory.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "library.hpp"
#include "meter.hpp"

namespace rf::bench {

struct CreationCost {
  Summary seconds;                     ///< from asking for an id until the slowest rank has its end
  Summary first_call_seconds;          ///< where a library that connects lazily pays the rest
  std::optional<double> device_bytes;  ///< for each rank, once it has been used; the median
};

/// Collective. Each library's communicator in `running` is used first and stays alive, so that
/// neither pays for the GPU context, for loading its code or for what it sets up once a process.
std::vector<CreationCost> measure_creation(const Options& options, const Ranks& ranks, Meter& meter,
                                           std::span<Library* const> libraries,
                                           std::span<const Contender> running);

}  // namespace rf::bench
