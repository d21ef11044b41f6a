#include "transport/network/ucx_context.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "topology/rdma_ports.hpp"

namespace rf {
namespace {

// What a context and its worker take, besides the buffers for TCP.
constexpr size_t kWorkerDescriptors = 16;
constexpr size_t kWorkerBytes = size_t{16} << 20;

bool user_has_set(const std::string& setting) {
  return std::getenv(("UCX_" + setting).c_str()) != nullptr;
}

/// An alias such as eth0:1 is the device eth0.
std::string device_of(const Interface& interface) {
  return interface.name.substr(0, interface.name.find(':'));
}

}  // namespace

UcxOptions::UcxOptions(const Settings& settings)
    : gid_index(settings.ib_gid_index),
      traffic_class(settings.ib_traffic_class),
      part_bytes(settings.knob("part", 524288)),
      always_rma(settings.knob("rma", 0) != 0),
      always_read_back(settings.knob("flush_reads", 0) != 0) {}

bool user_names_devices() { return user_has_set("NET_DEVICES"); }

std::string interface_towards(const Address& route, const std::string& filter) {
  const bool same_host = route.ip == Address{}.ip;
  if (same_host && allows_interface(filter, "lo") && !usable_interfaces("=lo").empty()) return "lo";
  const std::vector<Interface> usable = usable_interfaces(filter);
  for (const Interface& interface : usable) {
    if (interface.address.ip == route.ip) return device_of(interface);
  }
  return usable.empty() ? "lo" : device_of(usable.front());
}

UcxContext make_ucx_context(const UcxOptions& options) {
  const UcxCall call;
  require_room_for_ucx(kWorkerBytes + 2 * options.growth_bytes(), kWorkerDescriptors);
  ucp_config_t* config = nullptr;
  check_ucx(ucx().ucp_config_read(nullptr, nullptr, &config), "read its settings");
  const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> owner(config,
                                                                     ucx().ucp_config_release);
  // Versions differ in what they know, and ignore the rest.
  const auto set = [&](const std::string& name, const std::string& value) {
    if (!user_has_set(name)) ucx().ucp_config_modify(config, name.c_str(), value.c_str());
  };
  const auto set_for = [&](const std::string& prefix, const std::string& name,
                           const std::string& value) {
    if (user_has_set(prefix + name)) return;
    set(name, value);  // older versions take a transport's setting without its prefix
    set(prefix + name, value);
  };
  if (!options.devices.empty()) set("NET_DEVICES", options.devices);
  set("TLS", options.gpu_memory ? "^sm,self,cuda_ipc,rocm_ipc" : "^sm,self,cuda,rocm");
  // The mesh notices lost peers. UCX's own probes need a handshake, and UCX aborts the process
  // if a TCP connection ends in the middle of that.
  set("KEEPALIVE_INTERVAL", "inf");
  set("RESOLVE_REMOTE_EP_ID", "off");
  set("WARN_INVALID_CONFIG", "n");
  // The cache of registrations needs hooks in mmap and malloc.
  set("RCACHE_ENABLE", "n");
  set("REG_METHODS", "direct");
  set("MEMTYPE_CACHE", "n");  // so does this one
  if (options.gid_index) set_for("IB_", "GID_INDEX", std::to_string(*options.gid_index));
  if (options.traffic_class)
    set_for("IB_", "TRAFFIC_CLASS", std::to_string(*options.traffic_class));
  // The default pins 35 MB for each port, and our messages are few and short.
  set_for("IB_", "RX_QUEUE_LEN", "1024");
  set_for("TCP_", "CONN_NB", "y");  // else connecting to a host that is cut off blocks for minutes
  set_for("TCP_", "BRIDGE_ENABLE", "y");
  // As 1.13 chooses by itself. From 1.16, a put would be copied although its source is registered,
  // and no send over TCP would be immediate, which UcxEndpoint::hail needs.
  set("ZCOPY_THRESH", options.for_rdma ? "16k" : "inf");
  if (!options.always_rma) {
    const std::string segment = std::to_string(options.part_bytes + 1024);
    set_for("TCP_", "RX_SEG_SIZE", segment);
    set_for("TCP_", "TX_SEG_SIZE", segment);
  }

  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  params.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  if (options.for_rdma || options.always_rma) params.features |= UCP_FEATURE_RMA;
  ucp_context_h context = nullptr;
  check_ucx(ucx().ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &params, config, &context),
            "start");
  return {context, ucx().ucp_cleanup};
}

std::vector<UcxTransport> ucx_transports() {
  const Settings settings = Settings::load();
  std::set<std::string> devices;
  for (const Interface& interface : usable_interfaces(settings.interfaces)) {
    devices.insert(device_of(interface));
  }
  for (const RdmaPort& port : allowed_rdma_ports(active_rdma_ports({}), settings.ib_hca)) {
    if (settings.rdma) devices.insert(port.name());
  }
  if (devices.empty() && !user_names_devices()) return {};
  UcxOptions options(settings);
  for (const std::string& device : devices) {
    options.devices += text("{}{}", options.devices.empty() ? "" : ",", device);
  }
  return transports_of(make_ucx_context(options));
}

std::vector<UcxTransport> transports_of(const UcxContext& context) {
  // The only list in UCP's interface is a printed one: "#  resource 0 : md 0 ... tcp/eth0".
  std::string listing(size_t{1} << 16, '\0');
  if (FILE* stream = ::fmemopen(listing.data(), listing.size() - 1, "w")) {
    ucx().ucp_context_print_info(context.get(), stream);
    (void)std::fclose(stream);
  }
  std::vector<UcxTransport> transports;
  for (size_t at = 0; (at = listing.find("resource ", at)) != std::string::npos; ++at) {
    const std::string line = listing.substr(at, listing.find('\n', at) - at);
    const std::string name = line.substr(line.rfind(' ') + 1);
    const size_t slash = name.find('/');
    if (slash != std::string::npos) {
      transports.push_back({name.substr(0, slash), name.substr(slash + 1)});
    }
  }
  return transports;
}

}  // namespace rf
