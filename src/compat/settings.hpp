// NCCL's environment variables and config struct, as Ringfence's settings.
#pragma once

#include <ringfence/ringfence.h>

#include "compat/abi.hpp"

namespace rf::compat {

/// What NCCL_DEBUG asks for.
rfLogLevel_t debug_level();

/// Fills `config` from the environment and from `given`, which may be null. The first call also
/// turns on the logging that NCCL_DEBUG asks for.
Result make_config(const NcclConfig* given, rfConfig_t& config);

}  // namespace rf::compat
