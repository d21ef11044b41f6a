#include "bootstrap/dialler.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "bootstrap/socket.hpp"

namespace rf {
namespace {

constexpr std::chrono::milliseconds kHeadStart{50};
/// After these, a host is likelier to have many dead addresses than a preference among them.
constexpr size_t kFavouredAddresses = 4;
constexpr std::chrono::milliseconds kShortHeadStart{5};
constexpr std::chrono::milliseconds kBacklogRetry{2};
constexpr std::chrono::milliseconds kAttemptCheck{250};
/// A crowded listener may drop a connection before its knock arrives.
constexpr int kMaxTries = 3;

}  // namespace

Dialler::Dialler(const Endpoint& target, bool local, int from, std::chrono::milliseconds silence)
    : target_(target), local_(local), knock_{Knock::kMagic, from, target.token}, silence_(silence) {
  if (local) return;
  for (const Address& address : target.all_addresses()) attempts_.emplace_back().address = address;
  if (attempts_.empty()) {
    failure_ =
        "its host has no usable network interface: those allowed there are absent, down or "
        "without an address";
  }
}

void Dialler::watch(Poller& poller) const {
  if (local_ || started_ < attempts_.size()) poller.wake_by(next_start_);
  poller.wake_by(Clock::now() + kAttemptCheck);
  for (const Attempt& attempt : attempts_) {
    if (attempt.socket) poller.watch(attempt.socket.get(), attempt.knocked, !attempt.knocked);
  }
}

Descriptor Dialler::advance() {
  starved_ = false;
  if (local_) return dial_unix();
  for (size_t i = 0; i < attempts_.size(); ++i) {
    if (i == started_) {
      if (i > 0 && Clock::now() < next_start_ && attempts_[i - 1].socket) break;
      next_start_ = Clock::now() + (started_ < kFavouredAddresses ? kHeadStart : kShortHeadStart);
      start(attempts_[i]);
      if (starved_) break;
      ++started_;
    }
    if (attempts_[i].socket && step(attempts_[i])) return std::move(attempts_[i].socket);
  }
  return {};
}

Descriptor Dialler::dial_unix() {
  sockaddr_storage address{};
  const socklen_t size = unix_address(target_.name, address);
  Descriptor socket = open_socket(AF_UNIX);
  if (socket && ::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), size) == 0) {
    if (!peer_is_same_user(socket)) {
      failure_ = "its Unix socket belongs to another user";
      return {};
    }
    // The name can mean only one listener, so there is no answer to wait for.
    if (::send(socket.get(), &knock_, sizeof knock_, MSG_NOSIGNAL) == sizeof knock_) return socket;
  }
  starved_ = !socket && out_of_descriptors();
  if (starved_ || would_block()) {
    next_start_ = Clock::now() + kBacklogRetry;
    return {};
  }
  refused_ = errno == ECONNREFUSED || errno == EPIPE || errno == ECONNRESET;
  failure_ = "Unix socket: " + errno_text(errno);
  return {};
}

void Dialler::start(Attempt& attempt) {
  sockaddr_storage address{};
  const socklen_t size = attempt.address.to(address);
  ++attempt.tries;
  attempt.knocked = false;
  attempt.read = 0;
  attempt.started = Clock::now();
  attempt.socket = {};
  attempt.socket = open_socket(address.ss_family);
  starved_ = !attempt.socket && out_of_descriptors() && attempt.tries == 1;
  if (starved_) {
    attempt.tries = 0;
    return;
  }
  if (!attempt.socket ||
      (::connect(attempt.socket.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 &&
       errno != EINPROGRESS)) {
    give_up(attempt, errno);
    return;
  }
  tune_tcp(attempt.socket);
}

bool Dialler::step(Attempt& attempt) {
  const int fd = attempt.socket.get();
  if (!attempt.knocked) {
    // Until the connection is made this would block, and if that failed it says why.
    attempt.knocked = ::send(fd, &knock_, sizeof knock_, MSG_NOSIGNAL) == sizeof knock_;
    if (attempt.knocked) return false;
    if (!would_block()) {
      give_up(attempt, errno);
    } else if (Clock::now() - attempt.started > silence_) {
      give_up(attempt, ETIMEDOUT);
    }
    return false;
  }
  const ssize_t got = ::recv(fd, reinterpret_cast<std::byte*>(&attempt.answer) + attempt.read,
                             sizeof attempt.answer - attempt.read, 0);
  if (got < 0 && would_block()) {
    if (time_to_silence(attempt.socket, silence_).count() == 0) give_up(attempt, ETIMEDOUT);
    return false;
  }
  if (got <= 0) {
    const int cause = got == 0 ? ECONNRESET : errno;
    if (cause == ECONNRESET && attempt.tries < kMaxTries) {
      start(attempt);
    } else {
      give_up(attempt, cause);
    }
    return false;
  }
  attempt.read += static_cast<size_t>(got);
  if (attempt.read < sizeof attempt.answer) return false;
  if (attempt.answer != target_.name) give_up(attempt, EPROTO);
  return attempt.answer == target_.name;
}

void Dialler::give_up(Attempt& attempt, int cause) {
  attempt.socket = {};
  attempt.failure = errno_text(cause);
  // A refusal at an address that this host has too, such as a container bridge's, says nothing.
  if (cause != ECONNREFUSED && cause != ECONNRESET) return;
  const auto is_mine = [&](const Interface& mine) { return mine.address.ip == attempt.address.ip; };
  if (std::ranges::any_of(usable_interfaces(""), is_mine)) return;
  // The host is there and the listener isn't, so the other addresses aren't worth a long wait.
  refused_ = true;
  silence_ = std::min<std::chrono::milliseconds>(silence_, std::chrono::milliseconds(1500));
}

bool Dialler::failed() const {
  const auto over = [](const Attempt& attempt) { return !attempt.failure.empty(); };
  return !failure_.empty() || (!local_ && std::ranges::all_of(attempts_, over));
}

std::string Dialler::report() const {
  std::string report = failure_;
  for (const Attempt& attempt : attempts_) {
    report += text("{}{}: {}", report.empty() ? "" : "; ", attempt.address.describe(),
                   attempt.failure.empty() ? "no answer" : attempt.failure);
  }
  if (!attempts_.empty() && attempts_.front().address.is_loopback()) {
    report += "; its host offers only loopback, and IPv6 link-local addresses aren't supported";
  }
  return report.empty() ? "no answer" : report;
}

}  // namespace rf
