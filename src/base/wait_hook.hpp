// The function that a thread wants called while its calls wait. See rfSetWaitHook.
#pragma once

#include <ringfence/ringfence.h>

namespace rf {

void set_wait_hook(rfWaitFn hook, void* context);

/// Calls it, unless that was done within Deadline::kPollInterval. The caller holds no lock that
/// failing a communicator takes.
void poll_wait_hook();

}  // namespace rf
