// One process's part in a run, from creating its ranks to the last row.
#pragma once

#include "options.hpp"
#include "team.hpp"

namespace rf::bench {

/// Returns the exit status. A failure is reported to the team, not thrown.
int run(const Options& options, Team& team, rfBackend_t backend, double timeout_seconds);

}  // namespace rf::bench
