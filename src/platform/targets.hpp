// Whether a list of build targets has code for a GPU. It calls no runtime, so every build tests it.
#pragma once

#include <string>
#include <string_view>

#include "platform/gpu.hpp"

namespace rf::gpu {

/// `arch` is as the runtime gives it: "gfx90a:sramecc+:xnack-" or "sm_90". `targets` is as in
/// RINGFENCE_GPU_TARGETS. A target that names a family is left to the runtime, and counts as a yes.
bool targets_cover(std::string_view targets, std::string_view arch);

/// Names the GPU, the built targets and the option that adds one.
std::string no_code_message(int device, const DeviceInfo& info, std::string_view targets);

}  // namespace rf::gpu
