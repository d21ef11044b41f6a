// The GPU runtime as the rest of the library sees it, with no vendor's header or type.
// A failure throws rfDeviceError and leaves no error behind in the caller's runtime. In a build
// without a GPU backend there are no devices, and what needs one throws rfUnsupported.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/types.hpp"

namespace rf::gpu {

using StreamRef = void*;  ///< a stream that someone else owns
using Kernel = const void*;

// ---- Devices ----

const char* runtime_name();  ///< "HIP", "CUDA" or "none"
/// Never throws: 0 where there is no driver or no GPU.
int device_count();
/// Why device_count() is 0, with the remedy.
std::string why_no_device();
/// Whether anyone in this process has started the runtime. Asking doesn't start it.
bool runtime_started();
/// "6.3"; empty if it isn't known.
std::string runtime_version();
/// The amdgpu module's version, or the latest CUDA that the driver supports; empty if not known.
std::string driver_version();
/// The GPU targets that this build has code for, as a list to show.
const char* built_targets();

struct DeviceInfo {
  std::string name;
  std::string arch;                ///< "gfx90a", "sm_90"
  std::array<uint8_t, 16> uuid{};  ///< unique on this machine, even if the GPU has no serial number
  std::string pci_address;         ///< "0000:c1:00.0", lower case
  int processors = 0;              ///< compute units, or SMs
  int wave_size = 0;
  size_t cache_bytes = 0;
  size_t memory_bytes = 0;
  double memory_gbps = 0;  ///< nominal, from clock and bus width; 0 if not known
  uint64_t clock_hz = 0;   ///< the rate of device::now()
  bool large_bar = true;   ///< PCIe peers can address all of its memory
  /// Its fences reach the cache that holds ordinary memory, so an adapter may share that with a
  /// running kernel.
  bool fences_reach_cache = true;
  bool reduces_fnuz = false;  ///< see device::kReducesFnuz
  bool has_code = false;      ///< built_targets() covers it
};
const DeviceInfo& device_info(int device);
/// The ordinal in this process of the GPU with that UUID, if it is visible here.
std::optional<int> find_device(const std::array<uint8_t, 16>& uuid);

int current_device();
void set_device(int device);

/// Makes a device current on this thread for a while. Does nothing for kHost.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  std::optional<uintptr_t> previous_;  ///< what to restore, if anything was changed
};

/// Lets this thread allocate and synchronize while some stream is being captured.
class CaptureRelaxed {
 public:
  CaptureRelaxed();
  CaptureRelaxed(const CaptureRelaxed&) = delete;
  CaptureRelaxed& operator=(const CaptureRelaxed&) = delete;
  ~CaptureRelaxed();

 private:
  std::optional<int> previous_;
};

// ---- Peers ----

enum class LinkKind : uint8_t { None, Pcie, Fabric };  ///< Fabric: xGMI or NVLink
struct PeerLink {
  LinkKind kind = LinkKind::None;  ///< None: no peer access
  int hops = 0;
  /// Fences make ordinary device memory coherent between running kernels, so the two may use each
  /// other's buffers zero-copy. Otherwise only memory from allocate_coherent can be shared.
  bool coherent = false;
};
/// From a GPU to itself: Fabric, with no hops.
PeerLink peer_link(int device, int peer);
/// Whether a GPU that this process doesn't see may be mapped, and taken for coherent. On AMD its
/// BAR and its flush register would be unknown.
bool maps_hidden_peers();
/// Lets kernels on `device` reach the memory of `peer`. False if that is refused.
bool enable_peer_access(int device, int peer);
/// The register that a kernel on `device` writes 1 to, after its fence and before its flag, so that
/// `peer` sees its data. Null where no flush is needed.
uint32_t* flush_register(int device, int peer);

// ---- Memory. It belongs to the current device. ----

/// Owns memory or a mapping, and releases it on the right device from any thread. Releasing may
/// wait for every kernel on that device.
using Memory = std::shared_ptr<std::byte>;

size_t free_memory();
Memory allocate(size_t bytes);
/// Device memory that peers may write while a kernel reads it. Null where the GPU has none.
Memory allocate_coherent(size_t bytes);
/// Zeroed host memory, coherent with every GPU, at the same address on host and device.
Memory allocate_pinned(size_t bytes);
Memory allocate_managed(size_t bytes);
/// Pins the caller's host memory. The result is its address on the device. The same range may be
/// pinned several times.
Memory pin(void* host, size_t bytes);

/// Other processes reach an allocation fastest if its size is a multiple of this. Scattered rows
/// took three times as long otherwise, presumably because CUDA then maps small pages.
inline constexpr size_t kLargePage = 2 << 20;

using IpcHandle = std::array<std::byte, 64>;
/// `base` starts an allocation. Empty if that kind of memory cannot be exported.
std::optional<IpcHandle> export_memory(void* base);
/// Null if it cannot be mapped here, or has fewer than `bytes`.
Memory import_memory(const IpcHandle& handle, size_t bytes);
/// What to try when those two fail.
std::string ipc_advice();

// ---- Streams ----

using Stream = std::shared_ptr<void>;
using Event = std::shared_ptr<void>;

Stream make_stream();  ///< doesn't synchronize with the null stream
/// For housekeeping that must not queue behind a kernel that is waiting. HIP's streams share a few
/// hardware queues, but each priority has its own, and this takes the one that callers seldom use.
Stream make_side_stream();
Event make_event(bool timed = false);
void record(const Event& event, StreamRef stream);
void wait(StreamRef stream, const Event& event);
void synchronize(StreamRef stream);
bool is_idle(StreamRef stream);
double seconds_between(const Event& start, const Event& stop);
/// Between any two kinds of memory.
void copy(void* to, const void* from, size_t bytes, StreamRef stream);
void set_bytes(void* at, uint8_t value, size_t bytes, StreamRef stream);
/// Tells streams apart even when a handle is reused or is the per-thread stream. Not for a
/// capturing stream: CUDA may end the capture.
uint64_t stream_id(StreamRef stream);

// ---- Kernels ----

/// The most threads in a block of the library's kernels on the current device: device::kThreads.
unsigned block_threads();
/// Loads the kernel now, and returns how many blocks of it one processor holds. Throws
/// rfUnsupported, naming the GPU, the built targets and the build option, if there is no code.
int load(Kernel kernel, int threads);
/// Whether the kernel's launch can overlap the end of the kernel before it in its stream. Launched
/// so, it must call device::await_previous_kernel before it touches memory.
bool can_overlap(Kernel kernel);
/// Kernels take one struct, by value.
void launch(Kernel kernel, unsigned blocks_x, unsigned blocks_y, unsigned threads,
            const void* argument, StreamRef stream, bool overlap = false);

// ---- Graphs ----

/// Identifies the capture that the stream is part of; 0 if there is none.
uint64_t capture_id(StreamRef stream);
/// On a capturing stream: in each replay, what follows waits for `event` as it then stands.
void wait_in_replay(StreamRef stream, const Event& event);
/// On a capturing stream: each replay records `event` after what has been captured so far. Returns
/// the graph's node; given as `node` later in the same capture, it may be moved instead of adding
/// one.
void* record_in_replay(StreamRef stream, const Event& event, void* node);
/// On a capturing stream: what follows also waits for all that `node`, of that capture, waits for.
void wait_as_node(StreamRef stream, void* node);
/// On a capturing stream: the graph, and those made from it, own `token`. They let go of it on a
/// thread that must not call the runtime, and on HIP before 5.3 never.
void keep_with_graph(StreamRef stream, std::shared_ptr<void> token);

using Graph = std::shared_ptr<void>;
void begin_capture(StreamRef stream);
Graph end_capture(StreamRef stream);
void replay(const Graph& graph, StreamRef stream);

// ---- Profilers ----

bool profiler_attached();

/// A ROCTx or NVTX range. Make one only if a profiler is attached.
class ProfilerRange {
 public:
  explicit ProfilerRange(const std::string& name);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();
};

}  // namespace rf::gpu
