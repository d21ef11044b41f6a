#include "bootstrap/socket.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/text.hpp"

namespace rf {

Descriptor open_socket(int family) {
  return Descriptor(
      [&] { return ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

socklen_t unix_address(uint64_t name, sockaddr_storage& out) {
  const std::string path = text("ringfence-{:016x}", name);
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::ranges::copy(path, &address.sun_path[1]);
  std::memcpy(&out, &address, sizeof address);
  return static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + path.size());
}

bool peer_is_same_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

Address own_address(const Descriptor& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  return ::getsockname(socket.get(), address, &size) == 0 ? Address::from(address) : Address{};
}

void tune_tcp(const Descriptor& socket) {
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(socket.get(), level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 1);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set(IPPROTO_TCP, TCP_KEEPCNT, static_cast<int>(kMaxSilence.count()));
}

std::chrono::milliseconds time_to_silence(const Descriptor& socket,
                                          std::chrono::milliseconds silence) {
  constexpr uint32_t kAnswerMilliseconds = 500;
  tcp_info info{};
  socklen_t size = sizeof info;
  if (::getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return silence;
  const bool data_ignored = info.tcpi_unacked > 0 &&
                            info.tcpi_last_data_sent > kAnswerMilliseconds &&
                            info.tcpi_last_data_sent < info.tcpi_last_ack_recv;
  const std::chrono::milliseconds quiet(
      std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
  const bool ignored = data_ignored || info.tcpi_probes >= 2;
  return std::max(silence - quiet, std::chrono::milliseconds(ignored ? 0 : 1));
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

bool out_of_descriptors() { return errno == EMFILE || errno == ENFILE; }

}  // namespace rf
