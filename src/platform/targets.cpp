#include "platform/targets.hpp"

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/text.hpp"

namespace rf::gpu {
namespace {

std::vector<std::string_view> split(std::string_view list, std::string_view separators) {
  std::vector<std::string_view> words;
  while (!list.empty()) {
    const size_t end = std::min(list.find_first_of(separators), list.size());
    if (end > 0) words.push_back(list.substr(0, end));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return words;
}

std::string_view without_sm(std::string_view arch) {
  return arch.starts_with("sm_") ? arch.substr(3) : arch;
}

/// The processor must be the same, and the GPU must have each feature that the target sets.
bool amd_covers(std::string_view target, std::string_view arch) {
  if (!target.starts_with("gfx") || target.find("generic") != std::string_view::npos) return true;
  const auto wanted = split(target, ":");
  const auto present = split(arch, ":");
  return std::ranges::all_of(wanted, [&](std::string_view part) {
    return std::ranges::find(present, part) != present.end();
  });
}

/// Machine code runs on later GPUs of its generation, and PTX on all later ones.
bool nvidia_covers(std::string_view target, std::string_view arch) {
  target = without_sm(target);
  arch = without_sm(arch);
  int built = 0;
  int present = 0;
  const auto parsed = std::from_chars(target.data(), target.data() + target.size(), built);
  if (parsed.ec != std::errc()) return true;
  std::from_chars(arch.data(), arch.data() + arch.size(), present);
  const std::string_view suffix(parsed.ptr, target.data() + target.size());
  if (suffix.starts_with('a')) return present == built;
  const bool one_generation = suffix.starts_with('f') || suffix == "-real";
  return present >= built && (!one_generation || present / 10 == built / 10);
}

}  // namespace

bool targets_cover(std::string_view targets, std::string_view arch) {
  return std::ranges::any_of(split(targets, ",; "), [arch](std::string_view target) {
    return arch.starts_with("sm_") ? nvidia_covers(target, arch) : amd_covers(target, arch);
  });
}

std::string no_code_message(int device, const DeviceInfo& info, std::string_view targets) {
  return text(
      "this build has no code for GPU {} ({}, {}), only for {}; build with "
      "-DRINGFENCE_GPU_TARGETS={}",
      device, info.name, info.arch, targets, without_sm(info.arch));
}

}  // namespace rf::gpu
