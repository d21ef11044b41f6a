#include "platform/amd_rules.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "platform/targets.hpp"

namespace rf::gpu::amd {
namespace {

struct Extent {
  uintptr_t base = 0;
  size_t bytes = 0;
  [[nodiscard]] bool holds(uintptr_t address) const {
    return base != 0 && address >= base && address - base < bytes;
  }
};

/// HIP knows the size that the user asked for. For memory that only HSA allocated, it answers with
/// an "arena" that starts at 0. HSA's base for virtual memory is the address asked about.
Extent extent_of(const PointerReport& report, uintptr_t address) {
  const Extent hip{report.hip_base, report.hip_bytes};
  const Extent hsa{report.hsa_base, report.hsa_bytes};
  if (hip.holds(address)) return hip;
  return !is_virtual(report.hsa_type) && hsa.holds(address) ? hsa : Extent{};
}

Access device_access(const PointerReport& report, int viewer, bool hip_allocated) {
  if (is_virtual(report.hsa_type) && report.granted) return *report.granted;
  // The arena always claims to be on GPU 0.
  const bool own = viewer == kHost || (hip_allocated && viewer == report.owner);
  return own || report.viewer_listed ? Access::ReadWrite : Access::None;
}

}  // namespace

bool has_coherent_fabric(std::string_view arch) {
  return arch == "gfx90a" || arch == "gfx942" || arch == "gfx950";
}

rfMemoryKind_t kind_of(const PointerReport& report) {
  if (!report.hip_succeeded) return rfMemoryUnmapped;  // HIP 5's answer to an unknown pointer
  const int host = report.hip_major >= 6 ? 1 : 0;      // before it comes HIP 6's "unregistered"
  if (report.managed) return rfMemoryManaged;
  if (report.hip_type == host) return rfMemoryPinned;
  // HIP may take whatever HSA knows for device memory, even addresses with nothing behind them.
  if (report.hip_type == host + 1 && report.hsa_type != HsaType::Reserved) return rfMemoryDevice;
  return rfMemoryUnmapped;
}

bool is_virtual(HsaType type) {
  // Older HSA runtimes don't describe mappings, although HIP does.
  return type == HsaType::Virtual || type == HsaType::Unknown;
}

PointerFacts interpret(const PointerReport& report, uintptr_t address, int viewer) {
  const rfMemoryKind_t kind = kind_of(report);
  const Extent extent = extent_of(report, address);
  if (kind == rfMemoryUnmapped || extent.bytes == 0) return {};

  PointerFacts facts{.kind = kind,
                     .owner = report.owner,
                     .base = extent.base,
                     .bytes = extent.bytes,
                     .id = report.id,
                     .device_address = address,
                     .access = Access::ReadWrite};
  if (kind == rfMemoryPinned) {
    facts.owner = kHost;
    if (viewer != kHost) facts.device_address = report.pinned_address;
    if (facts.device_address == 0) facts.access = Access::None;
  } else if (kind == rfMemoryDevice) {
    const bool hip_allocated = Extent{report.hip_base, report.hip_bytes}.holds(address);
    facts.access = device_access(report, viewer, hip_allocated);
    facts.origin = is_virtual(report.hsa_type) ? Origin::Virtual : Origin::Plain;
    facts.exportable = hip_allocated && report.hsa_type == HsaType::Allocated;
    if (!hip_allocated) facts.id = 0;
  }
  return facts;
}

std::array<uint8_t, 16> unique_id(const std::array<uint8_t, 16>& uuid,
                                  std::string_view pci_address) {
  // FNV-1a over the UUID in one half and over the address in the other.
  const auto hash = [](const auto& bytes) {
    uint64_t value = 0xcbf29ce484222325;
    for (const auto byte : bytes) value = (value ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
    return value;
  };
  const std::array<uint64_t, 2> halves{hash(uuid), hash(pci_address)};
  std::array<uint8_t, 16> id{};
  for (size_t i = 0; i < id.size(); ++i) id[i] = static_cast<uint8_t>(halves[i / 8] >> (i % 8 * 8));
  return id;
}

PeerLink choose_link(bool xgmi, int hops, const DeviceInfo& own, const DeviceInfo& peer) {
  if (!xgmi && !peer.large_bar) return {};
  // On other models no fence writes back or invalidates the L2, which holds ordinary memory.
  const bool coherent = xgmi && has_coherent_fabric(own.arch) && has_coherent_fabric(peer.arch);
  return {xgmi ? LinkKind::Fabric : LinkKind::Pcie, std::max(hops, 1), coherent};
}

bool needs_hdp_flush(LinkKind link, std::string_view peer_arch) {
  return link == LinkKind::Pcie && !has_coherent_fabric(peer_arch);
}

bool is_coherent(uint32_t global_flags) {
  constexpr uint32_t kFineGrained = 2;
  constexpr uint32_t kCoarseGrained = 4;
  constexpr uint32_t kExtendedScope = 8;
  return (global_flags & (kFineGrained | kExtendedScope)) != 0 &&
         (global_flags & kCoarseGrained) == 0;
}

unsigned block_threads(std::string_view arch) {
  return arch == "gfx90a" || arch == "gfx942" || arch == "gfx950" ? 512 : 256;
}

std::optional<std::string> missing_code(std::span<const DeviceInfo> visible, int device,
                                        std::string_view targets, int hip_major, bool load_failed) {
  const DeviceInfo& own = visible[static_cast<size_t>(device)];
  if (!own.has_code) return no_code_message(device, own, targets);
  if (hip_major >= 6 && !load_failed) return std::nullopt;
  const auto other = std::ranges::find(visible, false, &DeviceInfo::has_code);
  if (other != visible.end()) {
    return text(
        "HIP {} loads no kernel while it sees a GPU without code: {}, or hide that GPU "
        "with HIP_VISIBLE_DEVICES",
        hip_major, no_code_message(static_cast<int>(other - visible.begin()), *other, targets));
  }
  if (!load_failed) return std::nullopt;
  return text(
      "HIP cannot load this build's code ({}) on GPU {} ({}, {}); build with the installed "
      "ROCm's compiler and -DRINGFENCE_GPU_TARGETS={}",
      targets, device, own.name, own.arch, own.arch);
}

std::string ipc_advice(std::string_view legacy_mode) {
  if (legacy_mode == "1")
    return "HSA_ENABLE_IPC_MODE_LEGACY=1 needs ROCm's own amdgpu driver, so try 0";
  if (legacy_mode == "0")
    return "HSA_ENABLE_IPC_MODE_LEGACY=0 needs a driver that shares by DMA-BUF, so try 1";
  return "try HSA_ENABLE_IPC_MODE_LEGACY=0 with the kernel's own amdgpu driver, or 1 with ROCm's";
}

std::string why_no_device(const DriverReport& report) {
  if (!report.kfd_exists) {
    return "there is no /dev/kfd, so no AMD GPU can be used; load the amdgpu driver, and give a "
           "container /dev/kfd and /dev/dri";
  }
  if (!report.kfd_usable) {
    return "this user may not open /dev/kfd; add the user to the groups render and video";
  }
  if (!report.hidden_by.empty()) {
    return text("HIP finds no GPU with {}; unset it, or name a GPU that exists", report.hidden_by);
  }
  return "HIP finds no GPU; check that this user may open /dev/dri/renderD*, and that rocminfo "
         "lists a GPU that this ROCm supports";
}

}  // namespace rf::gpu::amd
