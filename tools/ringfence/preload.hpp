// `ringfence run`: starts a command with the drop-in preloaded.
#pragma once

#include <string>
#include <vector>

namespace rf::cli {

/// Becomes the command. If that cannot be started, returns the exit status that a shell would.
int run_preloaded(std::vector<std::string> command);

}  // namespace rf::cli
