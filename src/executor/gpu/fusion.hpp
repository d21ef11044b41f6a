// Finds the calls of a group that can run as one. Their tiles are then dealt to the channels, or to
// waves if all are short enough for packets, with no barrier or header between them. Ranks may
// group their calls differently, so the first call's header carries a key for all of them, and
// unless every rank has that key they run one by one.
#pragma once

#include "executor/gpu/work.hpp"
#include "executor/sizing.hpp"

namespace rf {

/// Completes Work::fusion in Works [first, end) of the batch, which are one rank's, and gives them
/// their keys. Returns the most blocks that they take.
uint32_t fuse(kernels::Batch& batch, uint32_t first, uint32_t end, uint32_t ranks,
              const Sizing& sizing);

}  // namespace rf
