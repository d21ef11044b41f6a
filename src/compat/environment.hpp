// NCCL's environment variables, as Ringfence's settings.
#pragma once

#include <ringfence/ringfence.h>

#include <string>
#include <string_view>

namespace rf::compat {

inline constexpr int kMostBlocks = 64;

/// Null if it is unset or blank.
const char* variable(const char* name);
/// Whether the name starts as NCCL's and RCCL's variables do.
bool is_nccls(std::string_view name);
std::string_view trim(std::string_view words);
std::string in_capitals(std::string_view words);

/// Sets the fields that NCCL's variables decide, unless Ringfence's own do. Returns nothing if all
/// is well, and otherwise what is wrong with one.
std::string apply_environment(rfConfig_t& config);

/// NCCL's and RCCL's variables that are set and have no effect, as a list to show. Empty if none
/// is.
std::string ignored_variables();

}  // namespace rf::compat
