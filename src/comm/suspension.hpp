// Giving a communicator's GPU memory back for a while. Every rank calls these.
#pragma once

#include "comm/communicator.hpp"

namespace rf {

/// Waits for the rank's calls, and refuses further ones. A failure fails the communicator.
void suspend(Communicator& comm);
/// If a rank has no room for its memory, all throw and stay suspended.
void resume(Communicator& comm);

}  // namespace rf
