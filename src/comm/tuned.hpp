// Whether a tuning file is for this machine, and which of its tunings is a communicator's.
#pragma once

#include <string>

#include "base/settings.hpp"
#include "executor/sizing.hpp"

namespace rf {

/// Of a GPU, or of the CPU for kHost.
std::string model_of(int device);

/// Throws if the file at `path` was made with another model of that device.
void require_same_model(const TuningFile& file, const std::string& path, int device);

/// One that changes nothing if the file has none for such a communicator. All ranks get the same.
Tuning tuning_for(const Placement& placement, const Census& census, const Settings& settings);

}  // namespace rf
