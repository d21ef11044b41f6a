// The platform of a build without a GPU backend: no devices, and a refusal of all that needs one.
#include "base/error.hpp"
#include "platform/gpu.hpp"
#include "platform/pointer.hpp"

namespace rf::gpu {
namespace {

[[noreturn]] void refuse() { fail(rfUnsupported, "a GPU is needed, but {}", why_no_device()); }

}  // namespace

const char* runtime_name() { return "none"; }
const char* call_prefix() { return "hip"; }
const char* pinned_allocator() { return "hipHostMalloc"; }
const char* built_targets() { return ""; }
std::string runtime_version() { return {}; }
std::string driver_version() { return {}; }
unsigned block_threads() { return 0; }
std::string ipc_advice() { return {}; }
bool maps_hidden_peers() { return false; }
bool profiler_attached() { return false; }
bool runtime_started() { return false; }
int device_count() { return 0; }

std::string why_no_device() {
  return "this build has no GPU backend; build with -DRINGFENCE_GPU=hip or -DRINGFENCE_GPU=cuda";
}

std::optional<int> find_device(const std::array<uint8_t, 16>& /*uuid*/) { return std::nullopt; }
PointerFacts query_pointer(uintptr_t /*address*/, int /*viewer*/) { return {}; }
std::optional<IpcHandle> export_memory(void* /*base*/) { return std::nullopt; }

DeviceScope::DeviceScope(int device) {
  if (device != kHost) refuse();
}

// NOLINTBEGIN(modernize-use-equals-default): only in this build have they nothing to do
DeviceScope::~DeviceScope() {}
CaptureRelaxed::CaptureRelaxed() {}
CaptureRelaxed::~CaptureRelaxed() {}
ProfilerRange::ProfilerRange(const std::string& /*name*/) {}
ProfilerRange::~ProfilerRange() {}
// NOLINTEND(modernize-use-equals-default)

const DeviceInfo& device_info(int) { refuse(); }
int current_device() { refuse(); }
void set_device(int) { refuse(); }
PeerLink peer_link(int, int) { refuse(); }
bool enable_peer_access(int, int) { refuse(); }
uint32_t* flush_register(int, int) { refuse(); }
size_t free_memory() { refuse(); }
Memory allocate(size_t) { refuse(); }
Memory allocate_coherent(size_t) { refuse(); }
Memory allocate_pinned(size_t) { refuse(); }
Memory allocate_managed(size_t) { refuse(); }
Memory pin(void*, size_t) { refuse(); }
Memory import_memory(const IpcHandle&, size_t) { refuse(); }
Stream make_stream() { refuse(); }
Stream make_side_stream() { refuse(); }
Event make_event(bool) { refuse(); }
void record(const Event&, StreamRef) { refuse(); }
void wait(StreamRef, const Event&) { refuse(); }
void synchronize(StreamRef) { refuse(); }
bool is_idle(StreamRef) { refuse(); }
double seconds_between(const Event&, const Event&) { refuse(); }
void copy(void*, const void*, size_t, StreamRef) { refuse(); }
void set_bytes(void*, uint8_t, size_t, StreamRef) { refuse(); }
uint64_t stream_id(StreamRef) { refuse(); }
int load(Kernel, int) { refuse(); }
bool can_overlap(Kernel) { refuse(); }
void launch(Kernel, unsigned, unsigned, unsigned, const void*, StreamRef, bool) { refuse(); }
uint64_t capture_id(StreamRef) { refuse(); }
void wait_in_replay(StreamRef, const Event&) { refuse(); }
void* record_in_replay(StreamRef, const Event&, void*) { refuse(); }
void wait_as_node(StreamRef, void*) { refuse(); }
// NOLINTNEXTLINE(performance-unnecessary-value-param): as declared
void keep_with_graph(StreamRef, std::shared_ptr<void>) { refuse(); }
void begin_capture(StreamRef) { refuse(); }
Graph end_capture(StreamRef) { refuse(); }
void replay(const Graph&, StreamRef) { refuse(); }

}  // namespace rf::gpu
