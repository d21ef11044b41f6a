#include "bootstrap/listener.hpp"

#include <cerrno>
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

bool start_listening(const Descriptor& socket, const sockaddr_storage& address, socklen_t size) {
  return socket && ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0 &&
         ::listen(socket.get(), kMaxRanks) == 0;
}

}  // namespace

Listener::Listener(const std::string& interfaces) : unix_(open_socket(AF_UNIX)) {
  if (!unix_) fail_errno("opening a Unix socket");
  endpoint_.token = {random_word(), random_word()};
  endpoint_.host = this_host();
  endpoint_.name = random_word();
  sockaddr_storage address{};
  if (!start_listening(unix_, address, unix_address(endpoint_.name, address))) {
    fail_errno("listening on a Unix socket");
  }
  for (const Interface& interface : usable_interfaces(interfaces)) {
    if (tcp_.size() < kMaxAddresses) listen_at(interface.address);
  }
  if (tcp_.empty() && !interfaces.empty()) {
    log(rfLogWarn, "no interface that is up matches \"{:.200}\", so other hosts cannot connect",
        interfaces);
  }
}

void Listener::listen_at(Address address) {
  sockaddr_storage raw{};
  const socklen_t size = address.to(raw);
  Descriptor socket = open_socket(raw.ss_family);
  if (!start_listening(socket, raw, size)) {
    const std::string cause = errno_text(errno);
    log(rfLogInfo, "cannot listen at {}: {}", address.describe(), cause);
    return;
  }
  endpoint_.addresses.at(tcp_.size()) = own_address(socket);
  tcp_.push_back(std::move(socket));
}

void Listener::close_tcp() { tcp_.clear(); }

void Listener::watch(Poller& poller) const {
  for (const Stranger& stranger : strangers_) poller.watch(stranger.socket.get(), true);
  if (Clock::now() < paused_until_) {
    poller.wake_by(paused_until_);
    return;
  }
  poller.watch(unix_.get(), true);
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
  if (ready(unix_)) accept_from(unix_, true, guests);
  for (const Descriptor& listener : tcp_) {
    if (ready(listener)) accept_from(listener, false, guests);
  }
  return guests;
}

void Listener::accept_from(const Descriptor& listener, bool local, std::vector<Guest>& guests) {
  // Bounded, so that a flood at one listener doesn't starve the others.
  for (size_t accepted = 0; accepted < kMaxStrangers / 4; ++accepted) {
    Descriptor socket(
        [&] { return ::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    const Clock::time_point now = Clock::now();
    if (!socket) {
      if (would_block() || errno == ECONNABORTED) return;
      if (strangers_.empty()) {
        paused_until_ = now + kPauseWithoutDescriptors;
        return;
      }
      strangers_.pop_front();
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
