// What NCCL_DEBUG asks to see, on stderr.
#pragma once

#include <string>

namespace rf::compat {

/// The first call names the library and turns Ringfence's log on, if NCCL_DEBUG asks for that.
void start_logging();

/// NCCL warns of every call that fails, and some callers have no other way to show the cause.
void warn(const std::string& message);

/// For a creation that has failed, and left no communicator to print why.
void print_fatal(const char* message);

}  // namespace rf::compat
