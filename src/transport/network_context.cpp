#include "transport/network_context.hpp"

#include <glob.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <string_view>
#include <vector>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "transport/network_support.hpp"

namespace rf {
namespace {

bool user_has_set(const std::string& setting) {
  return std::getenv(("UCX_" + setting).c_str()) != nullptr;
}

std::vector<std::string> names_in(const std::string& folder) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, ::globfree);
  std::vector<std::string> names;
  if (::glob((folder + "/*").c_str(), 0, nullptr, &found) != 0) return names;
  for (size_t i = 0; i < found.gl_pathc; ++i)
    names.emplace_back(found.gl_pathv[i] + folder.size() + 1);
  return names;
}

/// ",mlx5_0:1" for each port of the adapters that have an allowed interface.
std::string rdma_ports(const std::string& filter) {
  const auto allowed = [&](const std::string& name) { return allows_interface(filter, name); };
  std::string ports;
  for (const std::string& adapter : names_in("/sys/class/infiniband")) {
    const std::string folder = "/sys/class/infiniband/" + adapter;
    const std::vector<std::string> interfaces = names_in(folder + "/device/net");
    if (interfaces.empty() ? !allowed(adapter) : std::ranges::none_of(interfaces, allowed))
      continue;
    for (const std::string& port : names_in(folder + "/ports"))
      ports += text(",{}:{}", adapter, port);
  }
  return ports;
}

/// An alias such as eth0:1 is the device eth0.
std::string device_of(const Interface& interface) {
  return interface.name.substr(0, interface.name.find(':'));
}

std::string interface_towards(const Address& route, const std::string& filter) {
  const bool same_host = route.ip == Address{}.ip;
  if (same_host && allows_interface(filter, "lo") && !usable_interfaces("=lo").empty()) return "lo";
  const std::vector<Interface> usable = usable_interfaces(filter);
  for (const Interface& interface : usable) {
    if (interface.address.ip == route.ip) return device_of(interface);
  }
  return usable.empty() ? "lo" : device_of(usable.front());
}

}  // namespace

uint32_t tcp_part_bytes() { return static_cast<uint32_t>(Settings::load().knob("part", 524288)); }

std::string devices_towards(const Address& route, const std::string& filter) {
  if (user_has_set("NET_DEVICES")) return {};
  return interface_towards(route, filter) + rdma_ports(filter);
}

UcxContext make_ucx_context(const std::string& devices) {
  const UcxCall call;
  ucp_config_t* config = nullptr;
  check_ucx(ucx().ucp_config_read(nullptr, nullptr, &config), "read its settings");
  const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> owner(config,
                                                                     ucx().ucp_config_release);
  // Versions differ in what they know, and ignore the rest.
  const auto set = [&](const std::string& name, const std::string& value) {
    if (!user_has_set(name)) ucx().ucp_config_modify(config, name.c_str(), value.c_str());
  };
  const auto set_for_tcp = [&](const std::string& name, const std::string& value) {
    if (user_has_set("TCP_" + name)) return;
    set(name, value);  // older versions take a transport's setting without its prefix
    set("TCP_" + name, value);
  };
  if (!devices.empty()) set("NET_DEVICES", devices);
  set("TLS", "^sm,self,cuda,rocm");  // only host memory, and only between nodes
  // The mesh notices lost peers. UCX's own probes need a handshake, and UCX 1.13 aborts the process
  // if a TCP connection ends in the middle of that.
  set("KEEPALIVE_INTERVAL", "inf");
  set("RESOLVE_REMOTE_EP_ID", "off");
  set("WARN_INVALID_CONFIG", "n");
  // The cache of registrations needs hooks in mmap and malloc.
  set("RCACHE_ENABLE", "n");
  set("REG_METHODS", "direct");
  set_for_tcp("CONN_NB", "y");  // else connecting to a host that is cut off blocks for minutes
  set_for_tcp("BRIDGE_ENABLE", "y");
  const std::string segment = std::to_string(tcp_part_bytes() + 1024);
  set_for_tcp("RX_SEG_SIZE", segment);
  set_for_tcp("TX_SEG_SIZE", segment);

  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  params.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  ucp_context_h context = nullptr;
  check_ucx(ucx().ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &params, config, &context),
            "start");
  return {context, ucx().ucp_cleanup};
}

std::vector<UcxTransport> ucx_transports() {
  const std::string filter = Settings::load().interfaces;
  std::set<std::string> interfaces;
  for (const Interface& interface : usable_interfaces(filter))
    interfaces.insert(device_of(interface));
  std::string devices = rdma_ports(filter);
  for (const std::string& interface : interfaces) devices += "," + interface;
  if (devices.empty() && !user_has_set("NET_DEVICES")) return {};
  return transports_of(make_ucx_context(devices.empty() ? devices : devices.substr(1)));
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
