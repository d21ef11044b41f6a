// Checks of the environment.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "compat/environment.hpp"
#include "doctor.hpp"
#include "topology/machine.hpp"

namespace rf::cli {
namespace {

/// A misspelt setting would otherwise be ignored without a word.
void check_names(const Findings& findings) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::string_view given = assignment.substr(0, assignment.find('='));
    const bool for_building = given.starts_with("RINGFENCE_TEST_") || given == "RINGFENCE_GPU" ||
                              given == "RINGFENCE_GPU_TARGETS";
    if (!given.starts_with("RINGFENCE_") || for_building ||
        std::ranges::any_of(variables(), [&](const Variable& v) { return given == v.name; })) {
      continue;
    }
    findings.problem(Status::Warning, "settings",
                     text("{} is not a setting, and is ignored", given),
                     "Compare its spelling with the table of settings.");
  }
}

void check_nccl_variables(const Findings& findings) {
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  if (const std::string problem = compat::apply_environment(config); !problem.empty()) {
    findings.problem(Status::Warning, "settings", problem,
                     "The drop-in refuses it: mend it, or unset it.");
  }
  if (const std::string ignored = compat::ignored_variables(); !ignored.empty()) {
    findings.problem(Status::Note, "settings", "These are set, and ignored: " + ignored,
                     "docs/frameworks.md lists the variables of NCCL that have an effect.");
  }
}

void check_tuning_file(const std::string& path, const Findings& findings) {
  try {
    const TuningFile file = read_tuning_file(path);
    for (const Tuning& tuning : file.tunings) {
      findings.ok("settings", text("{} tunes communicators of {}", path, tuning.group.describe()));
    }
  } catch (const Error& error) {
    findings.problem(Status::Error, "settings", error.what(),
                     "Run `ringfence tune`, or unset RINGFENCE_TUNING.");
  }
}

void check_vendor_variables(const Findings& findings) {
  for (const char* variable : {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                               "CUDA_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION"}) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): only read. Set but empty hides every GPU.
    if (const char* value = std::getenv(variable)) {
      findings.problem(Status::Note, "settings",
                       text("{}=\"{}\" changes which GPUs are seen, or as what", variable, value),
                       "Unset it to check the GPUs as they are.");
    }
  }
}

void check_topology_file(const std::string& path, const Findings& findings) {
  try {
    findings.problem(
        Status::Note, "settings",
        text("Rings follow the {} GPUs in {}", read_machine_file(path).gpus().size(), path),
        "Unset RINGFENCE_TOPOLOGY to follow this machine's links.");
  } catch (const Error& error) {
    findings.problem(Status::Error, "settings", error.what(),
                     "Mend the file, or unset RINGFENCE_TOPOLOGY.");
  }
}

}  // namespace

std::string environment(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): only read
  return value == nullptr ? "" : value;
}

Settings check_settings(const Findings& findings) {
  Settings settings;
  for (const Variable& variable : variables()) {
    if (const std::string advice = variable.read(settings); !advice.empty()) {
      const char* name = variable.spelling();
      findings.problem(Status::Error, "settings",
                       text("{} is \"{:.200}\"", name, environment_value(name)),
                       text("Use {}.", advice));
    }
  }
  if (!settings.topology_file.empty()) check_topology_file(settings.topology_file, findings);
  if (!settings.tuning_file.empty()) check_tuning_file(settings.tuning_file, findings);
  check_names(findings);
  check_nccl_variables(findings);
  check_vendor_variables(findings);
  return settings;
}

}  // namespace rf::cli
