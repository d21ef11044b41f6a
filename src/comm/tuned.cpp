#include "comm/tuned.hpp"

#include <algorithm>
#include <sstream>

#include "base/error.hpp"
#include "base/log.hpp"
#include "platform/gpu.hpp"
#include "topology/system_files.hpp"

namespace rf {

std::string model_of(int device) {
  if (device != kHost) {
    const gpu::DeviceInfo& info = gpu::device_info(device);
    return text("{} ({}, {} processors)", info.name, info.arch, info.processors);
  }
  std::istringstream lines(SystemFiles().read("/proc/cpuinfo"));
  for (std::string line; std::getline(lines, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

void require_same_model(const TuningFile& file, const std::string& path, int device) {
  const std::string& theirs = device == kHost ? file.cpu : file.gpu;
  if (const std::string ours = model_of(device); !theirs.empty() && theirs != ours) {
    fail(rfInvalidArgument,
         "the tuning in \"{}\" is for a machine whose {} is \"{:.200}\", but here it is \"{}\"; "
         "make another file with `ringfence tune`",
         path, device == kHost ? "CPU" : "GPU", theirs, ours);
  }
}

Tuning tuning_for(const Placement& placement, const Census& census, const Settings& settings) {
  if (!settings.tuning || (census.any_cpu && census.any_gpu)) return {};
  const Tuning::Group group{placement.ranks, static_cast<int>(placement.nodes.size()), census.gpus,
                            settings.peer_mapping};
  const std::vector<Tuning>& tunings = settings.tuning->tunings;
  const auto found = std::ranges::find(tunings, group, &Tuning::group);
  log(rfLogInfo, "{} has {} tuning for {}", settings.tuning_file,
      found == tunings.end() ? "no" : "a", group.describe());
  return found == tunings.end() ? Tuning{} : *found;
}

}  // namespace rf
