// The decisions that only AMD GPUs need, as functions of what HIP and HSA answered. They call no
// runtime, so every build tests them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "platform/gpu.hpp"
#include "platform/pointer.hpp"

namespace rf::gpu::amd {

// ---- Pointers ----

/// hsa_amd_pointer_type_t, with the values that ROCm 5's header lacks.
enum class HsaType : uint8_t { Unknown, Allocated, Locked, Graphics, Ipc, Reserved, Virtual };

struct PointerReport {
  int hip_major = 0;  ///< the values of hipMemoryType changed with HIP 6

  // From hipPointerGetAttributes and hipMemGetAddressRange.
  bool hip_succeeded = false;
  int hip_type = 0;
  bool managed = false;
  int owner = kHost;
  uintptr_t hip_base = 0;
  size_t hip_bytes = 0;
  uint64_t id = 0;
  uintptr_t pinned_address = 0;  ///< where the viewer sees pinned memory

  // From hsa_amd_pointer_info.
  HsaType hsa_type = HsaType::Unknown;
  uintptr_t hsa_base = 0;
  size_t hsa_bytes = 0;
  bool viewer_listed = false;  ///< among the agents with access

  /// From hipMemGetAccess, if it answered.
  std::optional<Access> granted;
};

/// Needs only what hipPointerGetAttributes and hsa_type say.
rfMemoryKind_t kind_of(const PointerReport& report);
/// Whether device memory of that type is made of mappings, each with rights of its own.
bool is_virtual(HsaType type);
PointerFacts interpret(const PointerReport& report, uintptr_t address, int viewer);

// ---- Devices and links ----

/// Cards without a serial number all report the UUID "XX", and the partitions of one GPU may share
/// theirs, so the place on the bus is mixed in.
std::array<uint8_t, 16> unique_id(const std::array<uint8_t, 16>& uuid,
                                  std::string_view pci_address);

/// For GPUs that the runtime offers peer access between.
PeerLink choose_link(bool xgmi, int hops, const DeviceInfo& own, const DeviceInfo& peer);

/// Whether writes to a GPU of `peer_arch` can linger in its host data path (HDP).
bool needs_hdp_flush(LinkKind link, std::string_view peer_arch);

/// Whether memory with these hsa_amd_memory_pool_global_flag_t bits shows a peer's writes to a
/// running kernel. Asked for a kind that the GPU lacks, HIP hands out coarse-grained memory.
bool is_coherent(uint32_t global_flags);

/// Whether a kernel's fences write back and invalidate the L2 cache of this model.
bool has_coherent_fabric(std::string_view arch);

/// device::kThreads, as that target's kernels are compiled.
unsigned block_threads(std::string_view arch);

/// Why `device` cannot load kernels, if it is known not to. Before HIP 7, one visible GPU without
/// code can stop all from loading, and HIP 5 then aborts the process.
std::optional<std::string> missing_code(std::span<const DeviceInfo> visible, int device,
                                        std::string_view targets, int hip_major, bool load_failed);

/// `legacy_mode` is the value of HSA_ENABLE_IPC_MODE_LEGACY, whose default differs between
/// releases.
std::string ipc_advice(std::string_view legacy_mode);

struct DriverReport {
  bool kfd_exists = false;
  bool kfd_usable = false;
  std::string hidden_by;  ///< a variable that limits the visible GPUs, as NAME=value
};
std::string why_no_device(const DriverReport& report);

}  // namespace rf::gpu::amd
