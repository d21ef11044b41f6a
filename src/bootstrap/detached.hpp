// Threads that no call waits for. The process's exit does, since the GPU runtime crashes if it is
// taken down under a call.
#pragma once

#include <functional>

namespace rf {

/// As start_thread. The exit waits up to 5 s for `body` to end, and for what it owns to go.
void start_detached(const char* name, std::function<void()> body);

/// Throws rfAborted while the exit waits. It is for such a thread's Deadline.
void check_not_exiting();

}  // namespace rf
