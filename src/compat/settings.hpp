// NCCL's config struct and environment, as Ringfence's config.
#pragma once

#include "compat/abi.hpp"

namespace rf::compat {

/// `given` may be null. Unless it says otherwise, the config is as `non_blocking` as its parent's.
/// The first call reads the configuration files and starts the log.
Result make_config(const NcclConfig* given, bool non_blocking, rfConfig_t& config) noexcept;

}  // namespace rf::compat
