// NCCL's configuration files, whose lines set variables that the environment doesn't.
#pragma once

#include <string>
#include <vector>

namespace rf::compat {

/// Reads NCCL_CONF_FILE or else ~/.nccl.conf, and then /etc/nccl.conf; rccl.conf in a HIP build.
/// Returns what it couldn't use. As in NCCL this changes the environment, so it comes before other
/// work.
std::vector<std::string> load_conf_files();

}  // namespace rf::compat
