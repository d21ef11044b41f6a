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
  /// From four bytes in network order.
  static Address from_v4(const void* bytes, uint16_t port);
  /// Fills `out` and returns its length.
  socklen_t to(sockaddr_storage& out) const;
  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] std::string describe() const;
};

struct Interface {
  std::string name;
  Address address;
};

/// Whether `filter`, written as in RINGFENCE_SOCKET_IFNAME, lets this interface be used.
bool allows_interface(std::string_view filter, std::string_view name);

enum class InterfaceOrder : uint8_t {
  Listed,
  /// For when not all can be tried: that of the default route, then those that have had traffic.
  Likeliest,
};

/// The addresses of the allowed interfaces that are up: one of each interface before a second of
/// any, and container bridges last. Loopback is there only if nothing else is.
std::vector<Interface> usable_interfaces(std::string_view filter,
                                         InterfaceOrder order = InterfaceOrder::Listed);

/// Why `filter` leaves no way to other hosts, and what would do. Empty if it leaves one, or asks
/// for loopback.
std::string interface_trouble(std::string_view filter);

}  // namespace rf
