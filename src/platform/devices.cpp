#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "platform/gpu.hpp"
#include "platform/vendor.hpp"

namespace rf::gpu {
namespace {

struct Census {
  int count = 0;
  hipError_t status = hipSuccess;
};

const Census& census() {
  static const Census result = [] {
    Census found;
    found.status = hipGetDeviceCount(&found.count);
    if (!succeeded(found.status)) found.count = 0;
    return found;
  }();
  return result;
}

void require_device(int device) {
  const int count = device_count();
  if (count == 0) fail(rfUnsupported, "there is no GPU {}: {}", device, why_no_device());
  if (device < 0 || device >= count) {
    fail(rfInvalidArgument, "there is no GPU {}: this process sees GPUs 0 to {}", device,
         count - 1);
  }
}

DeviceInfo read_info(int device) {
  hipDeviceProp_t properties{};
  check(hipGetDeviceProperties(&properties, device), "reading a GPU's properties");
  std::array<char, 32> address{};
  check(hipDeviceGetPCIBusId(address.data(), address.size() - 1, device),
        "reading a GPU's PCI address");
  for (char& c : address) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));

  DeviceInfo info;
  info.name = properties.name;
  info.pci_address = address.data();
  info.processors = properties.multiProcessorCount;
  info.wave_size = properties.warpSize;
  info.cache_bytes = static_cast<size_t>(std::max(properties.l2CacheSize, 0));
  info.memory_bytes = properties.totalGlobalMem;
  int kilohertz = 0;
  if (succeeded(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeMemoryClockRate, device))) {
    info.memory_gbps = 2.0 * kilohertz * properties.memoryBusWidth / 8 / 1e6;  // two edges a cycle
  }
  vendor::describe(device, properties, info);
  if (info.name.empty()) info.name = info.arch;
  return info;
}

}  // namespace

void fail_call(hipError_t status, const std::string& doing) {
  const std::string name = hipGetErrorName(status);
  const std::string words = hipGetErrorString(status);
  if (words == name) fail(rfDeviceError, "{} failed: {}", doing, name);
  fail(rfDeviceError, "{} failed: {} ({})", doing, words, name);
}

const char* built_targets() { return RF_GPU_TARGETS; }

int device_count() { return census().count; }

std::string why_no_device() {
  return device_count() > 0 ? std::string() : vendor::why_no_device(census().status);
}

const DeviceInfo& device_info(int device) {
  struct Known {
    std::mutex mutex;
    std::map<int, DeviceInfo> devices;
  };
  static Known& known = *new Known;  // threads may still ask while the process exits
  require_device(device);
  const std::scoped_lock lock(known.mutex);
  const auto found = known.devices.find(device);
  if (found != known.devices.end()) return found->second;
  return known.devices.emplace(device, read_info(device)).first->second;
}

std::optional<int> find_device(const std::array<uint8_t, 16>& uuid) {
  for (int device = 0; device < device_count(); ++device) {
    if (device_info(device).uuid == uuid) return device;
  }
  return std::nullopt;
}

int current_device() {
  require_device(0);
  int device = 0;
  check(hipGetDevice(&device), "asking for the current GPU");
  return device;
}

void set_device(int device) {
  require_device(device);
  check(hipSetDevice(device), "selecting a GPU");
}

DeviceScope::DeviceScope(int device) {
  if (device == kHost) return;
  require_device(device);
  previous_ = vendor::enter(device);
}

DeviceScope::~DeviceScope() {
  if (previous_) vendor::leave(*previous_);
}

CaptureRelaxed::CaptureRelaxed() {
  if (runtime_started()) previous_ = vendor::exchange_capture_mode(hipStreamCaptureModeRelaxed);
}

CaptureRelaxed::~CaptureRelaxed() {
  if (previous_) vendor::exchange_capture_mode(*previous_);
}

PeerLink peer_link(int device, int peer) {
  require_device(device);
  require_device(peer);
  if (device == peer) return {LinkKind::Fabric, 0, true};
  int offered = 0;
  if (!succeeded(hipDeviceCanAccessPeer(&offered, device, peer)) || offered == 0) return {};
  return vendor::link(device, peer);
}

bool enable_peer_access(int device, int peer) {
  if (peer_link(device, peer).kind == LinkKind::None) return false;
  if (device == peer) return true;
  const DeviceScope scope(device);
  const CaptureRelaxed relaxed;
  const hipError_t status = hipDeviceEnablePeerAccess(peer, 0);
  return succeeded(status) || status == hipErrorPeerAccessAlreadyEnabled;
}

}  // namespace rf::gpu
