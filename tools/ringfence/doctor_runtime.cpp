// Checks of the GPUs as the runtime shows them.
#include <algorithm>

#include "base/text.hpp"
#include "doctor.hpp"

namespace rf::cli {
namespace {

void explain_no_gpu(const Runtime& runtime, std::span<const Card> cards, rfBackend_t backend,
                    const Findings& findings) {
  const bool any_fits = std::ranges::any_of(
      cards, [&](const Card& card) { return runtime.name == (card.amd ? "HIP" : "CUDA"); });
  Status status = cards.empty() || backend == rfBackendHost ? Status::Note : Status::Warning;
  if (backend == rfBackendGpu) status = Status::Error;
  std::string remedy =
      "Mend the driver findings above, and install a runtime that fits the driver.";
  if (cards.empty()) {
    remedy = backend == rfBackendGpu ? "Unset RINGFENCE_BACKEND to run ranks on CPUs."
                                     : "None is needed for CPU ranks. If there should be a GPU, "
                                       "see that `lspci` lists it.";
  } else if (!any_fits) {
    remedy = text("This machine's GPUs are {}'s: build Ringfence with -DRINGFENCE_GPU={}.",
                  cards[0].amd ? "AMD" : "NVIDIA", cards[0].amd ? "hip" : "cuda");
  }
  findings.problem(status, "gpu", "No GPU can be used: " + runtime.why_no_device, remedy);
}

void check_code(const Runtime& runtime, size_t device, const Findings& findings) {
  const gpu::DeviceInfo& info = runtime.gpus[device].info;
  const std::string who = text("GPU {}: {} ({}, {} GiB) at {}", device, info.name, info.arch,
                               (info.memory_bytes + (size_t{1} << 29U)) >> 30U, info.pci_address);
  if (info.has_code) return findings.ok("gpu", who);
  findings.problem(Status::Error, "gpu",
                   text("{} has no code in this build, which is for {}", who, runtime.targets),
                   text("Build again with {} in -DRINGFENCE_GPU_TARGETS.", info.arch));
}

/// What a GPU needs before peers can write to it.
void check_reachable(const Runtime& runtime, size_t device, const Findings& findings) {
  const Runtime::Gpu& seen = runtime.gpus[device];
  if (!seen.coherent_memory) {
    findings.problem(
        Status::Warning, "coherent_memory",
        text("GPU {} has no fine-grained memory, so its links use host memory", device),
        "Set HSA_FORCE_FINE_GRAIN_PCIE=1, or upgrade ROCm.");
  }
  if (!seen.info.large_bar && runtime.gpus.size() > 1) {
    findings.problem(Status::Warning, "large_bar",
                     text("GPU {} has a small BAR, so peers cannot reach it over PCIe", device),
                     "Turn on Above 4G Decoding and Resizable BAR in the firmware's set-up.");
  }
}

void check_peers(const Runtime& runtime, const Findings& findings) {
  const size_t count = runtime.gpus.size();
  if (std::ranges::all_of(runtime.gpus, [](const Runtime::Gpu& g) { return g.info.large_bar; })) {
    findings.ok("large_bar", "Every GPU has a large BAR");
  }
  bool all = true;
  for (size_t device = 0; device < count; ++device) {
    std::string refused;
    for (size_t peer = 0; peer < count; ++peer) {
      if (peer == device || runtime.gpus[device].peers[peer].kind != gpu::LinkKind::None) continue;
      refused += text("{}{}", refused.empty() ? "" : ", ", peer);
    }
    if (refused.empty()) continue;
    all = false;
    findings.problem(
        Status::Warning, "peer_access",
        text("GPU {} cannot reach GPU {}, so those links use host memory", device, refused),
        "Peer access needs a large BAR, and a chipset and GPU model that allow it. "
        "Where it stays off, keep each job on GPUs that reach each other.");
  }
  if (all) findings.ok("peer_access", "Every GPU can reach every other");
}

}  // namespace

void check_runtime(const Runtime& runtime, std::span<const Card> cards, rfBackend_t backend,
                   const Findings& findings) {
  const auto known = [](const std::string& version) {
    return version.empty() ? "unknown" : version;
  };
  findings.ok("runtime",
              runtime.name == "none"
                  ? "This build has the host backend only"
                  : text("{} {}, driver {}; built for {}", runtime.name, known(runtime.version),
                         known(runtime.driver_version), runtime.targets));
  if (runtime.gpus.empty()) return explain_no_gpu(runtime, cards, backend, findings);
  for (size_t device = 0; device < runtime.gpus.size(); ++device) {
    check_code(runtime, device, findings);
    check_reachable(runtime, device, findings);
  }
  if (runtime.gpus.size() > 1) check_peers(runtime, findings);
}

}  // namespace rf::cli
