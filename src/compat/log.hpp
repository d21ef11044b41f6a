// What NCCL_DEBUG asks to see, on stderr or in NCCL_DEBUG_FILE.
#pragma once

#include <span>
#include <string>

namespace rf::compat {

/// Names the library, turns Ringfence's log on and warns of `remarks`, as far as that is asked for.
void start_logging(std::span<const std::string> remarks);

/// NCCL warns of every call that fails, and some callers have no other way to show the cause.
void warn(const std::string& message);

/// For a creation that has failed, and left no communicator to print why.
void print_fatal(const char* message);

}  // namespace rf::compat
