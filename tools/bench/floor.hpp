// The speed of a plain copy, from which each row's floor follows.
#pragma once

#include <cstddef>
#include <optional>

#include "library.hpp"

namespace rf::bench {

/// Bytes read plus written a second. Empty unless all ranks use one memory: elsewhere links set the
/// limit. Collective; it overwrites the receive buffers.
std::optional<double> measure_copy_rate(const Ranks& ranks, const Buffers& buffers);

}  // namespace rf::bench
