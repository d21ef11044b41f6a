// What only NVIDIA needs, apart from pointers.
#include <cudaTypedefs.h>
#include <dlfcn.h>

#include <atomic>
#include <bit>
#include <cstdlib>
#include <vector>

#include "base/error.hpp"
#include "platform/cuda_driver.hpp"
#include "platform/pointer.hpp"
#include "platform/targets.hpp"
#include "platform/vendor.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace rf::gpu {
namespace {

/// Contexts are switched through the driver. A thread that has none counts as being on GPU 0, and
/// going back there with cudaSetDevice would create a context on a GPU that nobody asked for.
struct Contexts {
  PFN_cuCtxGetDevice_v2000 device = driver_call<PFN_cuCtxGetDevice_v2000>("cuCtxGetDevice");
  PFN_cuCtxGetCurrent_v4000 get = driver_call<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent");
  PFN_cuCtxSetCurrent_v4000 set = driver_call<PFN_cuCtxSetCurrent_v4000>("cuCtxSetCurrent");
  PFN_cuDevicePrimaryCtxRetain_v7000 retain =
      driver_call<PFN_cuDevicePrimaryCtxRetain_v7000>("cuDevicePrimaryCtxRetain");
};

const Contexts& contexts() {
  static const Contexts calls;
  return calls;
}

/// Retained for the life of the process, as the CUDA runtime does.
CUcontext primary_context(int device) {
  static auto& known =
      *new std::vector<std::atomic<CUcontext>>(static_cast<size_t>(device_count()));
  std::atomic<CUcontext>& slot = known[static_cast<size_t>(device)];
  CUcontext context = slot.load(std::memory_order_acquire);  // pairs with the store below
  if (context == nullptr) {
    check(contexts().retain(&context, device), "creating a context on a GPU");
    slot.store(context, std::memory_order_release);  // pairs with the load above
  }
  return context;
}

std::string version_text(int version) { return text("{}.{}", version / 1000, version / 10 % 100); }

int supported_version() {
  int version = 0;
  return succeeded(cudaDriverGetVersion(&version)) ? version : 0;
}

}  // namespace

const char* runtime_name() { return "CUDA"; }
const char* call_prefix() { return "cuda"; }
const char* pinned_allocator() { return "cudaMallocHost"; }

bool runtime_started() {
  // Any call of the runtime would start it, so this goes to the driver, if that is even loaded.
  static std::atomic<PFN_cuDeviceGetCount_v2000> known{nullptr};  // a constant: pairs with nothing
  auto count_devices = known.load(std::memory_order_relaxed);
  if (count_devices == nullptr) {
    void* driver = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (driver == nullptr) return false;
    count_devices =
        reinterpret_cast<PFN_cuDeviceGetCount_v2000>(::dlsym(driver, "cuDeviceGetCount"));
    if (count_devices == nullptr) return false;
    known.store(count_devices, std::memory_order_relaxed);
  }
  int count = 0;
  return count_devices(&count) == CUDA_SUCCESS && count > 0;
}

std::string runtime_version() { return version_text(CUDART_VERSION); }

std::string driver_version() {
  const int version = supported_version();
  return version == 0 ? std::string() : version_text(version);
}

bool maps_hidden_peers() { return true; }
uint32_t* flush_register(int /*device*/, int /*peer*/) { return nullptr; }

bool can_overlap(Kernel kernel) {
  cudaFuncAttributes attributes{};  // older PTX has no wait in it, even on a newer GPU
  return succeeded(cudaFuncGetAttributes(&attributes, kernel)) && attributes.ptxVersion >= 90;
}

uint64_t stream_id(StreamRef stream) {
  unsigned long long id = 0;
  check(cudaStreamGetId(static_cast<cudaStream_t>(stream), &id), "identifying the given stream");
  return id;
}

unsigned block_threads() { return device::kThreads; }

std::string ipc_advice() { return "give the ranks' containers one IPC and one PID namespace"; }

namespace vendor {

std::string why_no_device(hipError_t status) {
  const int driver = supported_version();
  if (driver == 0) {
    return "there is no NVIDIA driver (libcuda.so.1); install it, and give a container the GPUs";
  }
  if (status == hipErrorInsufficientDriver) {
    return text("the NVIDIA driver supports CUDA {}, but this build needs {}; update the driver",
                version_text(driver), version_text(CUDART_VERSION));
  }
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
      visible && status == hipErrorNoDevice) {
    return text(
        "CUDA finds no GPU with CUDA_VISIBLE_DEVICES={}; unset it, or name a GPU that exists",
        visible);
  }
  return text(
      "CUDA finds no GPU ({}); check that nvidia-smi lists one, and that this process "
      "wasn't forked from one that uses CUDA",
      hipGetErrorString(status));
}

void describe(int /*device*/, const hipDeviceProp_t& properties, DeviceInfo& info) {
  info.arch = text("sm_{}{}", properties.major, properties.minor);
  info.has_code = targets_cover(built_targets(), info.arch);
  info.uuid = std::bit_cast<std::array<uint8_t, 16>>(properties.uuid);
  info.clock_hz = 1'000'000'000;  // %globaltimer counts nanoseconds
}

PeerLink link(int device, int peer) {
  // The runtime doesn't name the link, but only NVLink carries every atomic.
  int atomics = 0;
  succeeded(cudaDeviceGetP2PAttribute(&atomics, cudaDevP2PAttrNativeAtomicSupported, device, peer));
  return {atomics != 0 ? LinkKind::Fabric : LinkKind::Pcie, 1, true};
}

std::optional<uintptr_t> enter(int device) {
  const Contexts& calls = contexts();
  CUcontext previous = nullptr;
  check(calls.get(&previous), "asking for the current GPU");
  CUdevice current = 0;
  if (previous != nullptr && calls.device(&current) == CUDA_SUCCESS && current == device) {
    return std::nullopt;
  }
  check(calls.set(primary_context(device)), "selecting a GPU");
  return reinterpret_cast<uintptr_t>(previous);
}

void leave(uintptr_t previous) { contexts().set(std::bit_cast<CUcontext>(previous)); }

std::optional<int> exchange_capture_mode(int mode) {
  // The runtime's call would create a context for a thread that has none.
  static const auto exchange = driver_call<PFN_cuThreadExchangeStreamCaptureMode_v10010>(
      "cuThreadExchangeStreamCaptureMode");
  auto exchanged = static_cast<CUstreamCaptureMode>(mode);
  if (exchange(&exchanged) != CUDA_SUCCESS) return std::nullopt;
  return exchanged;
}

void* allocate_coherent(size_t bytes) {
  void* data = nullptr;
  const hipError_t status = hipMalloc(&data, bytes);
  if (!succeeded(status)) {
    fail_call(status,
              text("allocating {} bytes of device memory for GPU {}", bytes, current_device()));
  }
  return data;
}

void require_code(int device, bool load_failed) {
  if (load_failed) {
    throw Error(rfUnsupported, no_code_message(device, device_info(device), built_targets()));
  }
}

hipError_t launch(Kernel kernel, dim3 blocks, unsigned threads, void** arguments,
                  hipStream_t stream, bool overlap) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{blocks, dim3(threads), 0, stream, &early, overlap ? 1U : 0U};
  return cudaLaunchKernelExC(&config, kernel, arguments);
}

ProfilerHooks find_profiler() {
#if __has_include(<nvtx3/nvToolsExt.h>)
  if (std::getenv("NVTX_INJECTION64_PATH") != nullptr) return {nvtxRangePushA, nvtxRangePop};
#endif
  return {};
}

}  // namespace vendor
}  // namespace rf::gpu
