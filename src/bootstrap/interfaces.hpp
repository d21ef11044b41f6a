// This host's network interfaces, and the user's choice among them.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rf {

/// An IPv6 address, or an IPv4 one mapped into it, and a TCP port.
struct Address {
  std::array<uint8_t, 16> ip{};
  uint16_t port = 0;

  static Address from(const sockaddr* address);
  /// Fills `out` and returns its length.
  socklen_t to(sockaddr_storage& out) const;
  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] std::string describe() const;
};

struct Interface {
  std::string name;
  Address address;
};

/// Whether `filter`, written as in RINGFENCE_SOCKET_IFNAME, lets this interface be used.
bool allows_interface(std::string_view filter, std::string_view name);

/// The addresses of the allowed interfaces that are up, the most promising first: one of each
/// interface before a second of any, and container bridges and loopback last.
std::vector<Interface> usable_interfaces(std::string_view filter);

}  // namespace rf
