// NCCL's environment variables and config struct, as Ringfence's settings.
#pragma once

#include <ringfence/ringfence.h>

#include "compat/abi.hpp"

namespace rf::compat {

/// Fills `config` from the environment and from `given`, which may be null.
Result make_config(const NcclConfig* given, rfConfig_t& config);

}  // namespace rf::compat
