#include "bootstrap/named_address.hpp"

#include <netdb.h>

#include <memory>

#include "base/text.hpp"
#include "bootstrap/protocol.hpp"

namespace rf {

rfUniqueId id_at_address(std::string_view address) {
  address = trimmed(address);
  const size_t colon = address.rfind(':');
  std::string_view host = address.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  uint16_t port = 0;
  if (colon == std::string_view::npos || host.empty() ||
      (!bracketed && host.find(':') != std::string_view::npos) ||
      !read_number<uint16_t>(address.substr(colon + 1), 1, UINT16_MAX, port)) {
    fail(rfInvalidArgument,
         "the address is \"{:.300}\"; use HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535",
         address);
  }

  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int code = ::getaddrinfo(std::string(host).c_str(), nullptr, &hints, &first)) {
    fail(rfSystemError, "cannot look up \"{:.300}\": {}", host, ::gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(first, ::freeaddrinfo);

  // Ranks may spell or resolve the host differently, so only the port goes into what they compare.
  Endpoint endpoint{.token = {Knock::kMagic, port}, .name = port};
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    endpoint.add({Address::from(each->ai_addr).ip, port});
  }
  return write_unique_id(endpoint);
}

}  // namespace rf
