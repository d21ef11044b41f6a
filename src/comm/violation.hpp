// What a user's kernel or a stage has reported, in words.
#pragma once

#include <ringfence/device/handle.h>

#include <optional>

#include "base/error.hpp"

namespace rf {

/// Empty if it was only stopped.
std::optional<Error> explain(const ringfence::detail::Violation& violation, double timeout_seconds);

}  // namespace rf
