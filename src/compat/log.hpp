// What NCCL_DEBUG asks to see, on stderr.
#pragma once

#include <string>

namespace rf::compat {

/// The first call names the library and turns Ringfence's log on, if NCCL_DEBUG asks for that.
void start_logging();

/// NCCL warns of every call that fails, and some callers have no other way to show the cause.
void warn(const std::string& message);

}  // namespace rf::compat
