// The calling thread's group.
#pragma once

namespace rf::compat {

/// A call has returned ncclInProgress. A caller that made it in a group polls only if the group's
/// end says so too.
void note_in_progress();

}  // namespace rf::compat
