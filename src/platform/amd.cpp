// What only AMD needs, for ROCm 5, 6 and 7. It asks HIP and HSA; amd_rules.cpp decides.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "platform/amd_rules.hpp"
#include "platform/hsa.hpp"
#include "platform/pointer.hpp"
#include "platform/targets.hpp"
#include "platform/vendor.hpp"

namespace rf::gpu {
namespace {

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

uint64_t clock_rate([[maybe_unused]] int device) {
#if HIP_VERSION >= 50700000
  int kilohertz = 0;
  if (succeeded(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeWallClockRate, device)) &&
      kilohertz > 0) {
    return static_cast<uint64_t>(kilohertz) * 1000;
  }
#endif
  return 0;
}

/// HIP writes 32 bits for some attributes and 64 for others. 0 if it has no answer.
uint64_t attribute(hipPointer_attribute which, void* pointer) {
  uint64_t value = 0;
  return succeeded(hipPointerGetAttribute(&value, which, pointer)) ? value : 0;
}

std::optional<Access> granted_access(void* pointer, int device) {
  hipMemLocation location{};
  location.type = hipMemLocationTypeDevice;
  location.id = device;
  constexpr unsigned long long kUnanswered = ~0ULL;  // HIP 5 may succeed and write nothing
  unsigned long long flags = kUnanswered;
  if (!succeeded(hipMemGetAccess(&flags, &location, pointer)) || flags == kUnanswered) return {};
  if (flags == hipMemAccessFlagsProtReadWrite) return Access::ReadWrite;
  return flags == hipMemAccessFlagsProtRead ? Access::Read : Access::None;
}

}  // namespace

const char* runtime_name() { return "HIP"; }
const char* call_prefix() { return "hip"; }
const char* pinned_allocator() { return "hipHostMalloc"; }
bool maps_hidden_peers() { return false; }
bool runtime_started() { return hsa::started(); }

std::string runtime_version() {
  int version = 0;
  if (!succeeded(hipRuntimeGetVersion(&version))) version = HIP_VERSION;
  return text("{}.{}", version / 10000000, version / 100000 % 100);
}

std::string driver_version() {
  // hipDriverGetVersion repeats the runtime's. The module that comes with Linux has no version.
  std::string version;
  std::ifstream("/sys/module/amdgpu/version") >> version;
  return version;
}

uint32_t* flush_register(int device, int peer) {
  if (!amd::needs_hdp_flush(peer_link(device, peer).kind, device_info(peer).arch)) return nullptr;
  // hipDeviceAttributeHdpMemFlushCntl gives the same, as a pointer written through an int*.
  hipDeviceProp_t properties{};
  check(hipGetDeviceProperties(&properties, peer), "reading a GPU's properties");
  return properties.hdpMemFlushCntl;
}

bool can_overlap(Kernel /*kernel*/) { return false; }

uint64_t stream_id(StreamRef stream) {
  // Destroying a HIP stream waits for its work, so a handle that is reused has nothing to wait for.
  if (stream != hipStreamPerThread) return address_of(stream);
  static std::atomic<uint64_t> threads{0};  // only counts: it pairs with nothing
  thread_local const uint64_t id = ~threads.fetch_add(1, std::memory_order_relaxed);
  return id;
}

PointerFacts query_pointer(uintptr_t address, int viewer) {
  void* pointer = std::bit_cast<void*>(address);
  hipPointerAttribute_t attributes{};
  amd::PointerReport report;
  report.hip_major = HIP_VERSION_MAJOR;
  report.hip_succeeded = succeeded(hipPointerGetAttributes(&attributes, pointer));
#if HIP_VERSION_MAJOR >= 6
  report.hip_type = attributes.type;
#else
  report.hip_type = attributes.memoryType;
#endif
  report.managed = attributes.isManaged != 0;
  report.owner = attributes.device;
  if (amd::kind_of(report) == rfMemoryUnmapped) return {};

  // HIP_POINTER_ATTRIBUTE_RANGE_SIZE would be cut to 32 bits.
  hipDeviceptr_t base = nullptr;
  if (!succeeded(hipMemGetAddressRange(&base, &report.hip_bytes, pointer))) report.hip_bytes = 0;
  report.hip_base = address_of(base);
  report.id = attribute(HIP_POINTER_ATTRIBUTE_BUFFER_ID, pointer);

  const hsa::Block block = hsa::find_block(pointer);
  report.hsa_type = block.type;
  report.hsa_base = block.base;
  report.hsa_bytes = block.bytes;

  const rfMemoryKind_t kind = amd::kind_of(report);
  if (kind == rfMemoryPinned) {
    // Registered memory has no base above, and `pointer` may be its host or its device address.
    const uintptr_t host_base = attribute(HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, pointer);
    if (base == nullptr && host_base != 0) {
      report.hip_base = address - (address_of(attributes.hostPointer) - host_base);
    }
    report.pinned_address = attribute(HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, pointer);
  } else if (kind == rfMemoryDevice) {
    if (amd::is_virtual(block.type)) {
      report.granted = granted_access(pointer, viewer == kHost ? report.owner : viewer);
    }
    if (viewer != kHost && (viewer != report.owner || base == nullptr)) {
      report.viewer_listed = hsa::can_access(device_info(viewer).pci_address, pointer);
    }
  }
  return amd::interpret(report, address, viewer);
}

unsigned block_threads() {
  // Asked at each launch, so it avoids the lock in device_info.
  thread_local int known_device = -1;
  thread_local unsigned threads = 0;
  if (const int device = current_device(); device != known_device) {
    threads = amd::block_threads(device_info(device).arch);
    known_device = device;
  }
  return threads;
}

std::string ipc_advice() {
  const char* mode = std::getenv("HSA_ENABLE_IPC_MODE_LEGACY");
  return amd::ipc_advice(mode != nullptr ? mode : "");
}

namespace vendor {

std::string why_no_device(hipError_t /*status*/) {
  amd::DriverReport report;
  report.kfd_exists = ::access("/dev/kfd", F_OK) == 0;
  report.kfd_usable = ::access("/dev/kfd", R_OK | W_OK) == 0;
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
    if (const char* value = std::getenv(name)) report.hidden_by = text("{}={}", name, value);
  }
  return amd::why_no_device(report);
}

void describe(int device, const hipDeviceProp_t& properties, DeviceInfo& info) {
  const std::string_view arch = properties.gcnArchName;  // "gfx90a:sramecc+:xnack-"
  info.arch = arch.substr(0, arch.find(':'));
  info.has_code = targets_cover(built_targets(), arch);
  info.reduces_fnuz = info.arch == "gfx942";
  info.large_bar = properties.isLargeBar != 0;
  info.fences_reach_cache = amd::has_coherent_fabric(info.arch);

  hipUUID uuid{};
  check(hipDeviceGetUuid(&uuid, device), "reading a GPU's UUID");
  info.uuid = amd::unique_id(std::bit_cast<std::array<uint8_t, 16>>(uuid), info.pci_address);

  // Should nobody know, the fastest rate of any model makes a deadline late, and never early.
  constexpr uint64_t kFastestClock = 100'000'000;
  info.clock_hz = clock_rate(device);
  if (info.clock_hz == 0) info.clock_hz = hsa::clock_rate(info.pci_address);
  if (info.clock_hz == 0) info.clock_hz = kFastestClock;
}

PeerLink link(int device, int peer) {
  uint32_t type = 0;
  uint32_t hops = 0;
  const bool known = succeeded(hipExtGetLinkTypeAndHopCount(device, peer, &type, &hops));
  return amd::choose_link(known && hsa::is_xgmi(type), static_cast<int>(hops), device_info(device),
                          device_info(peer));
}

std::optional<uintptr_t> enter(int device) {
  int previous = 0;
  check(hipGetDevice(&previous), "asking for the current GPU");
  if (previous == device) return std::nullopt;
  check(hipSetDevice(device), "selecting a GPU");
  return static_cast<uintptr_t>(previous);
}

void leave(uintptr_t previous) { succeeded(hipSetDevice(static_cast<int>(previous))); }

std::optional<int> exchange_capture_mode(int mode) {
  auto exchanged = static_cast<hipStreamCaptureMode>(mode);
  if (!succeeded(hipThreadExchangeStreamCaptureMode(&exchanged))) return std::nullopt;
  return exchanged;
}

void* allocate_coherent(size_t bytes) {
#if defined(hipDeviceMallocUncached)
  constexpr unsigned kKind = hipDeviceMallocUncached;
#else
  constexpr unsigned kKind = hipDeviceMallocFinegrained;
#endif
  void* data = nullptr;
  if (!succeeded(hipExtMallocWithFlags(&data, bytes, kKind))) return nullptr;
  if (amd::is_coherent(hsa::find_block(data).global_flags)) return data;
  succeeded(hipFree(data));
  return nullptr;
}

size_t bytes_from(void* pointer) {
  hipDeviceptr_t base = nullptr;
  size_t bytes = 0;
  if (!succeeded(hipMemGetAddressRange(&base, &bytes, pointer)) || base == nullptr) return 0;
  return address_of(base) + bytes - address_of(pointer);
}

void require_code(int device, bool load_failed) {
  std::vector<DeviceInfo> visible;
  visible.reserve(static_cast<size_t>(device_count()));
  for (int i = 0; i < device_count(); ++i) visible.push_back(device_info(i));
  const auto why =
      amd::missing_code(visible, device, built_targets(), HIP_VERSION_MAJOR, load_failed);
  if (why) throw Error(rfUnsupported, *why);
}

hipError_t launch(Kernel kernel, dim3 blocks, unsigned threads, void** arguments,
                  hipStream_t stream, bool /*overlap*/) {
  return hipLaunchKernel(kernel, blocks, dim3(threads), arguments, 0, stream);
}

ProfilerHooks find_profiler() {
  // PyTorch links ROCTx whether or not anything listens. rocprofv3 and its forerunners set these.
  const auto is_set = [](const char* variable) { return std::getenv(variable) != nullptr; };
  if (std::ranges::none_of(std::array{"ROCP_TOOL_LIBRARIES", "ROCTRACER_DOMAIN", "HSA_TOOLS_LIB"},
                           is_set)) {
    return {};
  }
  void* push = ::dlsym(RTLD_DEFAULT, "roctxRangePushA");
  void* pop = ::dlsym(RTLD_DEFAULT, "roctxRangePop");
  if (push == nullptr || pop == nullptr) return {};
  return {reinterpret_cast<int (*)(const char*)>(push), reinterpret_cast<int (*)()>(pop)};
}

}  // namespace vendor
}  // namespace rf::gpu
