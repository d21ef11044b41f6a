// The limits of the process (ulimit), for errors that name the one that has run out.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace rf {

/// The kernel's words for an errno, followed by the limit behind it if there is one.
std::string errno_text(int code);

// Each of these reads on from an error's text: "; raise `ulimit -n`, which is 64".

std::string file_limit_advice();
/// Empty if memory has no limit.
std::string memory_limit_advice();
std::string thread_limit_advice();

/// Throws rfSystemError for a mapping that has failed, from errno.
[[noreturn]] void fail_mapping(std::string_view what);
/// Throws rfSystemError unless `bytes` can be mapped with room to spare. The heap needs that room,
/// since neither an error's text nor its way to the other ranks can do without.
void require_memory(std::string_view what, size_t bytes);
/// False where the kernel would send SIGXFSZ.
bool fits_in_a_file(size_t bytes);
/// Throws rfSystemError unless they fit.
void require_file_size(std::string_view what, size_t bytes);

}  // namespace rf
