#include "transport/network/workers.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <numeric>

#include "base/log.hpp"

namespace rf {
namespace {

/// What UCX's buffers for one port pin, with room for the slots.
constexpr size_t kLockedBytesPerPort = size_t{128} << 20;
constexpr int kMostTcpStreams = 4;
constexpr size_t kMaxReasonChars = 1024;

/// UCX retries for ever when it cannot pin a buffer. The kernel judges locking as it does pinning.
void require_lockable(size_t bytes) {
  const SharedMemory trial = SharedMemory::anonymous(bytes);
  rlimit limit{};
  if (::mlock2(trial.data(), bytes, MLOCK_ONFAULT) == 0 ||
      ::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return;
  }
  fail(rfSystemError,
       "RDMA needs {} MiB of locked memory, but `ulimit -l` is {} KiB; raise it (in a container, "
       "--ulimit memlock=-1), or use TCP with RINGFENCE_IB_DISABLE=1",
       bytes >> 20, limit.rlim_cur >> 10);
}

std::vector<int> all_ranks(const Mesh& mesh) {
  std::vector<int> ranks(mesh.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

/// Before 1.16, UCX puts short messages with the CPU whatever their memory.
bool ucx_puts_from_gpus() {
  const std::string version = ucx_version();
  return !version.starts_with("1.") || std::stoi(version.substr(2)) >= 16;
}

}  // namespace

Workers::Workers(Mesh& mesh, const NetworkOptions& options, const Deadline& deadline,
                 WorkerThread::Report report)
    : mesh_(mesh),
      options_(options),
      report_(std::move(report)),
      ucx_thread_([&] { mesh.all_gather(all_ranks(mesh), {}, deadline); }) {
  std::optional<Error> failure;
  std::string why_not;
  try {
    why_not = open_ports();
  } catch (...) {
    failure = current_error();
  }
  agree(failure, why_not, deadline);
  if (rdma() && options.device != kHost && options.settings.gpu_direct) try_gpu_direct();
}

std::string Workers::open_ports() {
  const Settings& settings = options_.settings;
  UcxOptions options(settings);
  if (!settings.rdma && !user_names_devices()) return {};
  const std::vector<RdmaPort> active = active_rdma_ports({});
  if (active.empty()) return {};
  options.for_rdma = true;
  options.gpu_memory = options_.device != kHost && settings.gpu_direct;
  std::vector<RdmaPort> wanted{{}};  // with UCX_NET_DEVICES, one worker has them all
  if (!user_names_devices()) {
    wanted = nearest_rdma_ports(allowed_rdma_ports(active, settings.ib_hca), options_.seat,
                                options_.place_on_node, settings.topology_file);
  }
  if (wanted.empty()) return "RINGFENCE_IB_HCA or NCCL_IB_HCA rules out every port";

  std::string why_not =
      "UCX has no RDMA transport for it; install ibverbs-providers, and check "
      "UCX_TLS and UCX_NET_DEVICES";
  for (const RdmaPort& port : wanted) {
    if (!port.adapter.empty()) options.devices = port.name();
    std::vector<UcxTransport> transports;
    try {
      transports = transports_of(make_ucx_context(options));
    } catch (const Error& error) {
      why_not = error.what();
    }
    const size_t before = ports_.size();
    std::ranges::copy_if(active, std::back_inserter(ports_), [&](const RdmaPort& each) {
      return std::ranges::count(transports, each.name(), &UcxTransport::device) != 0;
    });
    if (ports_.size() == before) continue;
    require_lockable(ports_.size() * kLockedBytesPerPort);
    add(options, false);
  }
  return ports_.empty() ? why_not : std::string();
}

void Workers::agree(const std::optional<Error>& failure, std::string why_not,
                    const Deadline& deadline) {
  const int spare_cores = options_.device == kHost ? 1 : options_.cores - 1;
  const auto tcp_streams = static_cast<uint32_t>(
      options_.settings.knob("streams", std::clamp(spare_cores, 1, kMostTcpStreams)));
  const std::vector<int> everyone = all_ranks(mesh_);
  const Bytes mine =
      Writer()
          .put(static_cast<uint32_t>(members_.size()))
          .put(tcp_streams)
          .put_list(std::string(failure ? failure->what() : "").substr(0, kMaxReasonChars))
          .take();
  const std::vector<Bytes> answers = mesh_.all_gather(everyone, mine, deadline);
  if (failure) throw Error(*failure);

  uint32_t most_ports = 0;
  std::vector<int> without;
  streams_ = tcp_streams;
  for (const int rank : everyone) {
    Reader reader(answers[rank]);
    const auto ports = reader.get<uint32_t>();
    streams_ = std::clamp(reader.get<uint32_t>(), 1U, streams_);
    if (const auto why = reader.get_list<std::string>(); !why.empty()) {
      fail(rfRemoteError, "rank {} failed: {}", rank, why);
    }
    most_ports = std::max(most_ports, ports);
    if (ports == 0) without.push_back(rank);
  }
  if (without.empty()) {
    streams_ = std::min<uint32_t>(most_ports, kMaxRdmaPorts);
    return;
  }
  if (rdma()) why_not = text("there is no RDMA on {}", rank_list(without));
  members_.clear();
  ports_.clear();
  if (why_not.empty() || !options_.settings.rdma) return;
  options_.on_warning(text("data between nodes goes over TCP, though {} is active: {}",
                           port_list(active_rdma_ports({})), why_not));
}

void Workers::try_gpu_direct() try {
  if (!ucx_puts_from_gpus()) fail(rfUnsupported, "that needs UCX 1.16 or later");
  const gpu::Memory trial = gpu::allocate_coherent(Worker::kTestBytes);
  if (!trial) fail(rfUnsupported, "the GPU has no memory that others may write as it runs");
  for (Member& member : members_) member.worker->test_gpu_memory({trial.get(), Worker::kTestBytes});
  gpu_direct_ = true;
} catch (const Error& error) {
  options_.on_warning(
      text("data between nodes is staged in host memory, since {} cannot use the GPU's: {}; "
           "GPUDirect needs a UCX built for {}, and a peer-memory driver or dma-buf",
           port_list(ports_), error.what(), gpu::runtime_name()));
}

const RdmaPort* Workers::failed_port() const {
  const auto found =
      std::ranges::find_if(ports_, [](const RdmaPort& port) { return !is_active({}, port); });
  return found == ports_.end() ? nullptr : &*found;
}

Workers::Member& Workers::add(const UcxOptions& options, bool with_thread) {
  Member member{std::make_unique<Worker>(options, mesh_.rank()), nullptr};
  for (const auto& [number, exposed] : windows_) {
    const Registration& window = exposed.window;
    window.by_copies() ? member.worker->expose(exposed.where, window)
                       : member.worker->expose(exposed.where, window.memory(), false);
  }
  if (with_thread)
    member.thread = std::make_unique<WorkerThread>(*member.worker, options_, report_);
  return members_.emplace_back(std::move(member));
}

std::vector<Workers::Member*> Workers::towards(int peer, bool favoured, std::string& how) {
  if (rdma()) {
    how = text("RDMA on {}{}", port_list(ports_), gpu_direct_ ? " with GPUDirect" : "");
    std::vector<Member*> members;
    for (Member& member : members_) members.push_back(&member);
    return members;
  }
  const std::optional<Address> route = mesh_.route(peer);
  if (!route) return {};
  std::string& interface = interfaces_[route->ip];
  if (interface.empty()) {
    interface = user_names_devices() ? "UCX_NET_DEVICES"
                                     : interface_towards(*route, options_.settings.interfaces);
  }
  // A rank may come to have thousands of peers, so most of those get one socket.
  const size_t wanted = favoured ? streams_ : 1;
  std::vector<Member*>& members = by_interface_[interface];
  while (members.size() < wanted) {
    UcxOptions options(options_.settings);
    options.devices = interface;
    members.push_back(&add(options, !members.empty()));
  }
  how = text("TCP on {}{}", interface, wanted > 1 ? text(", in {} streams", wanted) : "");
  return {members.begin(), members.begin() + static_cast<ptrdiff_t>(wanted)};
}

bool Workers::expose(uint64_t where, std::span<std::byte> memory, bool on_gpu) {
  if (on_gpu && !reaches_gpu()) return false;
  try {
    for (Member& member : members_) member.worker->expose(where, memory, on_gpu);
  } catch (const Error& error) {
    log(rfLogInfo, "rank {}: a buffer will go through slots between nodes: {}", mesh_.rank(),
        error.what());
    withdraw(locator::window_of(where));
    return false;
  }
  windows_[locator::window_of(where)] = {where, Registration(nullptr, memory, on_gpu)};
  return true;
}

void Workers::expose(uint64_t where, const Registration& window) {
  for (Member& member : members_) member.worker->expose(where, window);
  windows_[locator::window_of(where)] = {where, window};
}

void Workers::withdraw(uint32_t window) {
  windows_.erase(window);
  for (Member& member : members_) member.worker->withdraw(window);
}

}  // namespace rf
