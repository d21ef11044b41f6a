// Picks the kernel for some Works, and launches it.
#pragma once

#include <span>

#include "executor/gpu/ordering.hpp"

namespace rf {

/// Launches equally many Works for each of `ranks`; `works` holds them rank by rank.
void launch_works(std::span<const kernels::Work> works, std::span<Ordering* const> ranks,
                  gpu::StreamRef stream);

}  // namespace rf
