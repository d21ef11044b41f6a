#include "bootstrap/interfaces.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <set>
#include <tuple>

#include "base/error.hpp"
#include "base/settings.hpp"

namespace rf {
namespace {

constexpr std::array<uint8_t, 12> kV4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::string_view kBridges = "docker,br-,virbr,lxcbr,lxdbr,cni,podman,flannel,kube,vmnet";

struct Filter {
  explicit Filter(std::string_view words) {
    const auto strip = [&](char mark) {
      words = trimmed(words);
      const bool marked = words.starts_with(mark);
      if (marked) words.remove_prefix(1);
      return marked;
    };
    excludes = strip('^');
    exact = strip('=');
    items = split_list(words);
    std::erase(items, std::string_view());
  }

  [[nodiscard]] bool names(std::string_view item, std::string_view name) const {
    return exact ? name == item : name.starts_with(item);
  }
  [[nodiscard]] bool allows(std::string_view name) const {
    const auto matches = [&](std::string_view item) { return names(item, name); };
    return items.empty() || std::ranges::any_of(items, matches) != excludes;
  }

  bool excludes;
  bool exact;
  std::vector<std::string_view> items;
};

/// An interface as the kernel lists it.
struct NetDevice {
  std::string name;
  unsigned flags = 0;
  uint32_t packets_received = 0;
  bool link_local = false;
  std::vector<Address> addresses;  ///< but for link-local ones

  [[nodiscard]] bool loopback() const { return (flags & IFF_LOOPBACK) != 0; }
  /// Null if it can be used.
  [[nodiscard]] const char* flaw() const {
    if ((flags & IFF_UP) == 0) return "is down";
    if ((flags & IFF_RUNNING) == 0) return "is down (no carrier)";
    if (!addresses.empty()) return nullptr;
    // Such an address means nothing to a peer without the name of the peer's own interface.
    return link_local ? "has no address but an IPv6 link-local one, which isn't supported"
                      : "has no address";
  }
};

std::vector<NetDevice> net_devices() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) {
    if (errno == EMFILE || errno == ENOMEM) fail_errno("listing the network interfaces");
    return {};  // a sandbox may forbid it, and one node needs none
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<NetDevice> devices;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    auto device = std::ranges::find(devices, entry->ifa_name, &NetDevice::name);
    if (device == devices.end()) {
      device = devices.insert(device, {entry->ifa_name, entry->ifa_flags, 0, false, {}});
    }
    const int family = entry->ifa_addr == nullptr ? AF_PACKET : entry->ifa_addr->sa_family;
    if (family == AF_PACKET && entry->ifa_data != nullptr) {
      device->packets_received = static_cast<const rtnl_link_stats*>(entry->ifa_data)->rx_packets;
    }
    if (family != AF_INET && family != AF_INET6) continue;
    const Address address = Address::from(entry->ifa_addr);
    if (address.ip[0] == 0xfe && (address.ip[1] & 0xc0) == 0x80) {
      device->link_local = true;
    } else {
      device->addresses.push_back(address);
    }
  }
  return devices;
}

std::set<std::string> default_route_devices() {
  std::set<std::string> names;
  std::ifstream v4("/proc/thread-self/net/route");  // name, destination, ...
  for (std::string line; std::getline(v4, line);) {
    const size_t tab = line.find('\t');
    if (tab != std::string::npos && line.compare(tab + 1, 8, "00000000") == 0) {
      names.insert(line.substr(0, tab));
    }
  }
  std::ifstream v6("/proc/thread-self/net/ipv6_route");  // destination, its length, ..., name
  for (std::string line; std::getline(v6, line);) {
    if (line.starts_with(std::string(32, '0') + " 00 ")) {
      names.insert(line.substr(line.rfind(' ') + 1));
    }
  }
  return names;
}

/// The drop-in hands NCCL's variable over as config.interfaces, so only the value tells them apart.
std::string setting_with(std::string_view filter) {
  for (const char* variable : {"RINGFENCE_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"}) {
    if (environment_value(variable) == filter) return text("{}=\"{:.200}\"", variable, filter);
  }
  return text("config.interfaces=\"{:.200}\"", filter);
}

std::string first_few(const std::vector<std::string>& items, const char* separator) {
  constexpr size_t kMostShown = 8;
  std::string list;
  for (size_t i = 0; i < std::min(items.size(), kMostShown); ++i) {
    list += text("{}{:.100}", i == 0 ? "" : separator, items[i]);
  }
  if (items.size() > kMostShown) list += text(" and {} more", items.size() - kMostShown);
  return list;
}

}  // namespace

Address Address::from(const sockaddr* address) {
  if (address->sa_family == AF_INET) {
    sockaddr_in v4{};
    std::memcpy(&v4, address, sizeof v4);
    return from_v4(&v4.sin_addr, ntohs(v4.sin_port));
  }
  sockaddr_in6 v6{};
  std::memcpy(&v6, address, sizeof v6);
  Address result{.port = ntohs(v6.sin6_port)};
  std::memcpy(result.ip.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
  return result;
}

Address Address::from_v4(const void* bytes, uint16_t port) {
  Address result{.port = port};
  std::ranges::copy(kV4Prefix, result.ip.begin());
  std::memcpy(&result.ip[kV4Prefix.size()], bytes, sizeof(in_addr));
  return result;
}

socklen_t Address::to(sockaddr_storage& out) const {
  if (is_v4()) {
    sockaddr_in v4{};
    v4.sin_family = AF_INET;
    v4.sin_port = htons(port);
    std::memcpy(&v4.sin_addr, &ip[kV4Prefix.size()], sizeof v4.sin_addr);
    std::memcpy(&out, &v4, sizeof v4);
    return sizeof v4;
  }
  sockaddr_in6 v6{};
  v6.sin6_family = AF_INET6;
  v6.sin6_port = htons(port);
  std::memcpy(&v6.sin6_addr, ip.data(), sizeof v6.sin6_addr);
  std::memcpy(&out, &v6, sizeof v6);
  return sizeof v6;
}

bool Address::is_v4() const { return std::equal(kV4Prefix.begin(), kV4Prefix.end(), ip.begin()); }

bool Address::is_loopback() const {
  return is_v4() ? ip[kV4Prefix.size()] == 127 : std::ranges::equal(ip, in6addr_loopback.s6_addr);
}

std::string Address::describe() const {
  std::array<char, INET6_ADDRSTRLEN> digits{};
  if (is_v4()) {
    return text("{}:{}", ::inet_ntop(AF_INET, &ip[kV4Prefix.size()], digits.data(), digits.size()),
                port);
  }
  return text("[{}]:{}", ::inet_ntop(AF_INET6, ip.data(), digits.data(), digits.size()), port);
}

bool allows_interface(std::string_view filter, std::string_view name) {
  return Filter(filter).allows(name);
}

std::vector<Interface> usable_interfaces(std::string_view filter, InterfaceOrder order) {
  std::vector<NetDevice> devices = net_devices();
  std::erase_if(devices, [allowed = Filter(filter)](const NetDevice& device) {
    return device.flaw() != nullptr || !allowed.allows(device.name);
  });
  if (!std::ranges::all_of(devices, &NetDevice::loopback)) {
    std::erase_if(devices, [](const NetDevice& device) { return device.loopback(); });
  }
  const bool guesses = order == InterfaceOrder::Likeliest;
  const std::set<std::string> routed = guesses ? default_route_devices() : std::set<std::string>();
  const Filter bridges(kBridges);

  std::multimap<std::tuple<bool, bool, size_t, int, size_t>, Interface> ranked;
  for (size_t place = 0; place < devices.size(); ++place) {
    const NetDevice& device = devices[place];
    // An idle interface still hears a little from its neighbours.
    const int traffic = guesses ? std::bit_width(device.packets_received >> 10) : 0;
    // Adapters come first in the list, or last if they were bonded or moved into a container.
    const size_t distance = guesses ? std::min(place, devices.size() - 1 - place) : place;
    for (size_t i = 0; i < device.addresses.size(); ++i) {
      const bool leads_out = i < 2 && routed.contains(device.name);
      ranked.emplace(std::tuple(!leads_out, bridges.allows(device.name), i, -traffic, distance),
                     Interface{device.name, device.addresses[i]});
    }
  }
  std::vector<Interface> usable;
  for (auto& [key, interface] : ranked) usable.push_back(std::move(interface));
  return usable;
}

std::string interface_trouble(std::string_view filter) {
  const Filter wanted(filter);
  const bool names_some = !wanted.excludes && !wanted.items.empty();
  const std::vector<NetDevice> devices = net_devices();
  std::vector<std::string> flaws;
  std::vector<std::string> others;
  for (const NetDevice& device : devices) {
    if (!wanted.allows(device.name)) {
      if (device.flaw() == nullptr) others.push_back(device.name);
    } else if (device.flaw() != nullptr) {
      flaws.push_back(text("{} {}", device.name, device.flaw()));
    } else if (names_some || !device.loopback()) {
      return {};
    }
  }
  for (const std::string_view item : wanted.items) {
    const auto named = [&](const NetDevice& device) { return wanted.names(item, device.name); };
    if (names_some && std::ranges::none_of(devices, named)) {
      flaws.push_back(text("{} is absent", item));
    }
  }
  std::string trouble =
      wanted.items.empty() ? "no interface leads to other nodes"
                           : setting_with(trimmed(filter)) + " leaves no interface for other nodes";
  if (!flaws.empty()) trouble += ": " + first_few(flaws, "; ");
  if (!others.empty()) trouble += "; these would do: " + first_few(others, ", ");
  return trouble;
}

}  // namespace rf
