// A user's kernel, which uses <ringfence/device.h> rightly or wrongly.
#pragma once

#include <ringfence/device.h>

namespace rf::test {

struct UserJob {
  enum class Does : uint8_t {
    /// The window has a source, and then a place for each rank, of `count` elements each. In each
    /// round every block adds 1 to its share of the source, puts that to all, and checks theirs.
    PutsAndSignals,
    PutsAndBarriers,
    // These are aimed at `peer`, and end with a barrier.
    Store,  ///< at `count`
    Load,
    Put,      ///< `count` elements, to the end of the peer's part but for 4
    PutBack,  ///< from the peer's part
    Misaligned,
    Signal,  ///< on `count`
    Wait,    ///< for `count`
  };

  rfDevComm_t comm;
  rfWindow_t window;
  Does does;
  int peer;
  size_t count;
  int rounds;
  int* wrong;  ///< counts wrong elements, or with a misuse is the barrier's answer
};

/// Null in a build without a GPU backend.
const void* user_kernel();

}  // namespace rf::test
