#include "bootstrap/listener.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>

#include "base/log.hpp"
#include "base/types.hpp"
#include "bootstrap/socket.hpp"

namespace rf {
namespace {

// Silent connections cost a descriptor each, so the oldest make way. A crowd of real ranks may be
// slow to knock, hence the larger limit for newcomers.
constexpr size_t kMaxIdleStrangers = 64;
constexpr size_t kMaxStrangers = 1024;
constexpr std::chrono::seconds kIdleAfter{2};
constexpr std::chrono::milliseconds kPauseWithoutDescriptors{50};
/// A rank knocks as soon as it has connected.
constexpr std::chrono::milliseconds kTimeToKnock{250};

bool start_listening(const Descriptor& socket, const sockaddr_storage& address, socklen_t size) {
  return socket && ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0 &&
         ::listen(socket.get(), kMaxRanks) == 0;
}

Descriptor open_spare() {
  return Descriptor([] { return ::eventfd(0, EFD_CLOEXEC); });
}

bool has_caller(const Descriptor& listener) {
  pollfd entry{listener.get(), POLLIN, 0};
  return ::poll(&entry, 1, 0) > 0;
}

std::vector<Interface> interfaces_to_offer(const std::string& filter) {
  std::vector<Interface> listed = usable_interfaces(filter);
  Endpoint trial;
  std::set<std::string> offered;
  for (const auto& [name, address] : listed) {
    if (trial.add({address.ip, 1})) offered.insert(name);
    if (!offered.contains(name)) return usable_interfaces(filter, InterfaceOrder::Likeliest);
  }
  return listed;
}

}  // namespace

Listener::Listener(const std::string& interfaces)
    : spare_(open_spare()), unix_(open_socket(AF_UNIX)) {
  if (!unix_) fail_errno("opening a Unix socket");
  endpoint_.token = {random_word(), random_word()};
  endpoint_.host = this_host();
  endpoint_.name = random_word();
  sockaddr_storage address{};
  if (!start_listening(unix_, address, unix_address(endpoint_.name, address))) {
    fail_errno("listening on a Unix socket");
  }
  for (const Interface& interface : interfaces_to_offer(interfaces)) listen_at(interface.address);
  if (tcp_.empty() || endpoint_.addresses.front().is_loopback()) {
    trouble_ = interface_trouble(interfaces);
  }
  if (!trouble_.empty() && !interfaces.empty()) log(rfLogWarn, "{}", trouble_);
}

Listener::Listener(const Endpoint& named) : endpoint_(named), spare_(open_spare()) {
  std::string failures;
  bool taken = false;
  for (const Address& address : named.all_addresses()) {
    sockaddr_storage raw{};
    const socklen_t size = address.to(raw);
    Descriptor socket = open_socket(raw.ss_family);
    const int reuse = 1;  // connections of the communicator before may linger
    if (socket) ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    if (start_listening(socket, raw, size)) {
      tcp_.push_back(std::move(socket));
    } else {
      const int cause = errno;
      taken |= cause == EADDRINUSE;
      failures += text("{}: {}; ", address.describe(), errno_text(cause));
    }
  }
  if (tcp_.empty() || taken) {
    fail(rfSystemError, "cannot listen at {}name an address of rank 0's host, and a free port",
         failures);
  }
}

void Listener::listen_at(Address address) {
  // Addresses that share a port take less room.
  for (const uint16_t port : {endpoint_.addresses.front().port, uint16_t{0}}) {
    address.port = port;
    if (port != 0 && !Endpoint(endpoint_).add(address)) return;
    sockaddr_storage raw{};
    const socklen_t size = address.to(raw);
    Descriptor socket = open_socket(raw.ss_family);
    if (start_listening(socket, raw, size)) {
      if (endpoint_.add(own_address(socket))) tcp_.push_back(std::move(socket));
      return;
    }
    if (out_of_descriptors()) fail_errno("opening a TCP socket");
  }
  const std::string cause = errno_text(errno);
  log(rfLogInfo, "cannot listen at {}: {}", address.describe(), cause);
}

void Listener::close_tcp() { tcp_.clear(); }

void Listener::watch(Poller& poller) const {
  for (const Stranger& stranger : strangers_) poller.watch(stranger.socket.get(), true);
  if (Clock::now() < paused_until_) {
    poller.wake_by(paused_until_);
    return;
  }
  if (unix_) poller.watch(unix_.get(), true);
  for (const Descriptor& listener : tcp_) poller.watch(listener.get(), true);
}

std::vector<Listener::Guest> Listener::admit(const Poller* poller) {
  const auto ready = [&](const Descriptor& socket) {
    return poller == nullptr || poller->ready(socket.get());
  };
  std::vector<Guest> guests;
  for (auto stranger = strangers_.begin(); stranger != strangers_.end();) {
    const bool done = ready(stranger->socket) && hear(*stranger, guests);
    stranger = done ? strangers_.erase(stranger) : stranger + 1;
  }
  if (!spare_) spare_ = open_spare();
  bool room = !unix_ || !ready(unix_) || accept_from(unix_, true, guests);
  for (const Descriptor& listener : tcp_) {
    if (room && ready(listener)) room = accept_from(listener, false, guests);
  }
  if (!room && guests.empty()) fail_errno("accepting a rank's connection");
  return guests;
}

bool Listener::accept_from(const Descriptor& listener, bool local, std::vector<Guest>& guests) {
  // Bounded, so that a flood at one listener doesn't starve the others.
  for (size_t accepted = 0; accepted < kMaxStrangers / 4; ++accepted) {
    Descriptor socket(
        [&] { return ::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    const Clock::time_point now = Clock::now();
    if (!socket) {
      // The kernel looks for a descriptor before it looks for a connection.
      if (would_block() || errno == ECONNABORTED || !has_caller(listener)) return true;
      if (!strangers_.empty() && now - strangers_.front().since > kTimeToKnock) {
        hear(strangers_.front(), guests);
        strangers_.pop_front();
      } else if (spare_) {
        spare_ = {};
      } else {
        paused_until_ = now + kPauseWithoutDescriptors;
        return !strangers_.empty() || !out_of_descriptors();
      }
      continue;
    }
    if (local && !peer_is_same_user(socket)) continue;
    Stranger stranger{std::move(socket), local, now, {}, 0};
    if (hear(stranger, guests)) continue;
    strangers_.push_back(std::move(stranger));
    while (strangers_.size() > kMaxStrangers ||
           (strangers_.size() > kMaxIdleStrangers && now - strangers_.front().since > kIdleAfter)) {
      hear(strangers_.front(), guests);
      strangers_.pop_front();
    }
  }
  return true;
}

bool Listener::hear(Stranger& stranger, std::vector<Guest>& guests) const {
  const int fd = stranger.socket.get();
  const ssize_t got = ::recv(fd, reinterpret_cast<std::byte*>(&stranger.knock) + stranger.read,
                             sizeof(Knock) - stranger.read, 0);
  if (got <= 0) return got == 0 || !would_block();
  stranger.read += static_cast<size_t>(got);
  if (stranger.read < sizeof(Knock)) return false;

  const Knock& knock = stranger.knock;
  // No early exit, whose timing would tell how much of a guess was right.
  const uint64_t wrong = (knock.magic ^ Knock::kMagic) | (knock.token[0] ^ endpoint_.token[0]) |
                         (knock.token[1] ^ endpoint_.token[1]);
  if (wrong != 0) return true;
  if (!stranger.local) {
    // An address may lead to another machine, so the dialler waits to hear who this is.
    tune_tcp(stranger.socket);
    if (::send(fd, &endpoint_.name, sizeof endpoint_.name, MSG_NOSIGNAL) != sizeof endpoint_.name) {
      return true;
    }
  }
  guests.push_back({std::move(stranger.socket), stranger.local, knock.from});
  return true;
}

}  // namespace rf
