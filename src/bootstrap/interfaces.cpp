#include "bootstrap/interfaces.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <tuple>

#include "base/text.hpp"

namespace rf {
namespace {

constexpr std::array<uint8_t, 12> kV4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::string_view kBridges = "docker,br-,virbr,lxcbr,lxdbr,cni,podman,flannel,kube,vmnet";

bool strip(std::string_view& words, char mark) {
  const bool marked = words.starts_with(mark);
  if (marked) words.remove_prefix(1);
  return marked;
}

bool is_usable(const ifaddrs& entry) {
  constexpr unsigned kLive = IFF_UP | IFF_RUNNING;
  if (entry.ifa_addr == nullptr || (entry.ifa_flags & kLive) != kLive) return false;
  if (entry.ifa_addr->sa_family == AF_INET) return true;
  if (entry.ifa_addr->sa_family != AF_INET6) return false;
  // A link-local address means nothing to a peer without the name of the peer's own interface.
  const Address address = Address::from(entry.ifa_addr);
  return address.ip[0] != 0xfe || (address.ip[1] & 0xc0) != 0x80;
}

}  // namespace

Address Address::from(const sockaddr* address) {
  Address result;
  if (address->sa_family == AF_INET) {
    sockaddr_in v4{};
    std::memcpy(&v4, address, sizeof v4);
    std::ranges::copy(kV4Prefix, result.ip.begin());
    std::memcpy(&result.ip[kV4Prefix.size()], &v4.sin_addr, sizeof v4.sin_addr);
    result.port = ntohs(v4.sin_port);
  } else {
    sockaddr_in6 v6{};
    std::memcpy(&v6, address, sizeof v6);
    std::memcpy(result.ip.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
    result.port = ntohs(v6.sin6_port);
  }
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

std::string Address::describe() const {
  std::array<char, INET6_ADDRSTRLEN> digits{};
  if (is_v4()) {
    return text("{}:{}", ::inet_ntop(AF_INET, &ip[kV4Prefix.size()], digits.data(), digits.size()),
                port);
  }
  return text("[{}]:{}", ::inet_ntop(AF_INET6, ip.data(), digits.data(), digits.size()), port);
}

bool allows_interface(std::string_view filter, std::string_view name) {
  const bool excludes = strip(filter, '^');
  const bool exact = strip(filter, '=');
  if (filter.empty()) return true;
  while (!filter.empty()) {
    const std::string_view item = filter.substr(0, filter.find(','));
    if (!item.empty() && (exact ? name == item : name.starts_with(item))) return !excludes;
    filter.remove_prefix(std::min(filter.size(), item.size() + 1));
  }
  return excludes;
}

std::vector<Interface> usable_interfaces(std::string_view filter) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);

  std::multimap<std::tuple<bool, bool, int>, Interface> ranked;
  std::map<std::string, int> seen;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::string name = entry->ifa_name;
    if (!is_usable(*entry) || !allows_interface(filter, name)) continue;
    const bool loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0;
    ranked.emplace(std::tuple(loopback, allows_interface(kBridges, name), seen[name]++),
                   Interface{name, Address::from(entry->ifa_addr)});
  }
  std::vector<Interface> usable;
  for (auto& [order, interface] : ranked) {
    if (std::get<0>(order) && !usable.empty()) break;  // loopback only if there is nothing else
    usable.push_back(std::move(interface));
  }
  return usable;
}

}  // namespace rf
