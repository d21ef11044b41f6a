#include "doctor.hpp"

#include <algorithm>
#include <array>
#include <ostream>

#include "base/error.hpp"
#include "compat/conf_files.hpp"

namespace rf::cli {
namespace {

Runtime::Gpu ask_gpu(int device) {
  Runtime::Gpu seen;
  seen.info = gpu::device_info(device);
  for (int peer = 0; peer < gpu::device_count(); ++peer) {
    seen.peers.push_back(gpu::peer_link(device, peer));
  }
  const gpu::DeviceScope scope(device);
  seen.coherent_memory = gpu::allocate_coherent(4096) != nullptr;
  return seen;
}

Runtime ask_runtime(const Findings& findings) {
  Runtime runtime;
  runtime.name = gpu::runtime_name();
  runtime.version = gpu::runtime_version();
  runtime.driver_version = gpu::driver_version();
  runtime.targets = gpu::built_targets();
  if (gpu::device_count() == 0) runtime.why_no_device = gpu::why_no_device();
  for (int device = 0; device < gpu::device_count(); ++device) {
    try {
      runtime.gpus.push_back(ask_gpu(device));
    } catch (const Error& error) {
      findings.problem(Status::Error, "gpu",
                       text("GPU {} doesn't answer: {}", device, error.what()),
                       "Look in dmesg and for other users of it, or hide it with "
                       "ROCR_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES.");
      runtime.why_no_device = text("GPU {} doesn't answer", device);
      runtime.gpus.clear();
      break;
    }
  }
  return runtime;
}

void write_settings(std::ostream& out) {
  out << "Settings (* is set in the environment)\n";
  for (const Variable& variable : variables()) {
    const std::string value = environment(variable.spelling());
    out << text("{} {:<24} {:<8} {}\n", value.empty() ? ' ' : '*', variable.spelling(),
                value.empty() ? variable.fallback : value, variable.meaning);
  }
  out << '\n';
}

void write_finding(const Finding& finding, std::ostream& out) {
  out << text("{:<8}{:<16}{}\n", name(finding.status), finding.check, finding.summary);
  if (!finding.remedy.empty()) out << text("{:<24}-> {}\n", "", finding.remedy);
  out.flush();
}

std::string count_of(const Report& report, Status status) {
  const auto count = std::ranges::count(report.findings, status, &Finding::status);
  return text("{} {}{}", count, name(status), count == 1 ? "" : "s");
}

}  // namespace

const char* name(Status status) {
  return std::array{"ok", "note", "warning", "error"}.at(static_cast<size_t>(status));
}

bool run_doctor(const DoctorOptions& options, std::ostream& out) {
  Report report;
  const Findings findings([&](const Finding& finding) {
    report.findings.push_back(finding);
    if (!options.json) write_finding(finding, out);
  });
  const auto any_from = [&](Status least) {
    return std::ranges::any_of(report.findings,
                               [&](const Finding& f) { return f.status >= least; });
  };
  const std::vector<std::string> conf_problems = compat::load_conf_files();
  if (!options.json) {
    out << text("Ringfence {}.{}.{}\n\n", RF_MAJOR, RF_MINOR, RF_PATCH);
    write_settings(out);
  }

  for (const std::string& problem : conf_problems) {
    findings.problem(Status::Warning, "settings", problem, "Write one NAME=value on each line.");
  }
  const Settings settings = check_settings(findings);
  const bool settings_valid = !any_from(Status::Error);
  const SystemFiles system;
  const std::vector<Card> cards = find_cards(system);
  report.runtime = ask_runtime(findings);
  check_drivers(system, cards, report.runtime, findings);
  check_runtime(report.runtime, cards, settings.backend, findings);
  check_kernel(system, cards, findings);
  check_network(system, report.runtime, settings, findings);
  if (settings_valid) {
    if (settings.backend != rfBackendHost) check_gpu_transfers(report.runtime, settings, findings);
    check_host_transfers(findings);
  } else {
    findings.problem(Status::Note, "communicator", "No transfer was tried, since a setting is bad",
                     "Mend the setting and run this again.");
  }

  report.passed = !any_from(options.strict ? Status::Warning : Status::Error);
  if (options.json) {
    write_json(report, out);
  } else {
    out << text("\n{}: {}, {}\n", report.passed ? "Passed" : "FAILED",
                count_of(report, Status::Error), count_of(report, Status::Warning));
  }
  return report.passed;
}

}  // namespace rf::cli
