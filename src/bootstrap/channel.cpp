#include "bootstrap/channel.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "bootstrap/socket.hpp"

namespace rf {
namespace {

constexpr size_t kMaxOutgoing = size_t{1} << 20;
/// A body grows as it arrives, so a header alone cannot claim much memory.
constexpr size_t kReadStep = size_t{1} << 20;

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

Channel::Channel(Descriptor socket, bool local, size_t max_frame_bytes)
    : socket_(std::move(socket)), local_(local), max_frame_bytes_(max_frame_bytes) {}

void Channel::end(std::string cause) {
  if (ended_.empty()) ended_ = std::move(cause);
  outgoing_.clear();
}

void Channel::send(Parcel parcel) {
  if (write_error_ != 0 || !ended_.empty()) return;
  if (outgoing_.size() == kMaxOutgoing) {
    end(text("has left {} messages unread", kMaxOutgoing));
    return;
  }
  outgoing_.push_back(std::move(parcel));
  if (outgoing_.size() == 1) flush();
}

void Channel::flush() {
  while (!outgoing_.empty() && write_some()) {
  }
}

bool Channel::write_some() {
  const Parcel& parcel = outgoing_.front();
  const Bytes& body = *parcel.body;
  const bool has_fd = local_ && parcel.fd;
  Header header{static_cast<uint32_t>(body.size()), parcel.kind, static_cast<uint8_t>(has_fd)};
  const size_t of_header = std::min(written_, sizeof header);
  const size_t of_body = written_ - of_header;
  std::array parts{
      iovec{reinterpret_cast<std::byte*>(&header) + of_header, sizeof header - of_header},
      iovec{const_cast<std::byte*>(body.data()) + of_body, body.size() - of_body}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  Control control;
  if (has_fd && written_ == 0) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = control.bytes.size();
    auto* rights = reinterpret_cast<cmsghdr*>(control.bytes.data());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    const int fd = parcel.fd.get();
    std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  }
  const ssize_t sent = ::sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
  if (sent < 0) {
    // Descriptors in flight count against the limit on open files, until peers take them.
    if (errno == ETOOMANYREFS) return raise_file_limit();
    if (would_block()) return false;
    // What the peer sent before it left can still be read, so only reading ends the channel.
    write_error_ = errno;
    outgoing_.clear();
    ::shutdown(socket_.get(), SHUT_RDWR);
    return false;
  }
  written_ += static_cast<size_t>(sent);
  if (written_ == sizeof header + body.size()) {
    written_ = 0;
    outgoing_.pop_front();
  }
  return true;
}

size_t Channel::read_some(std::byte* into, size_t bytes) {
  iovec part{into, bytes};
  Control control;
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  message.msg_control = control.bytes.data();
  message.msg_controllen = CMSG_LEN(sizeof(int));  // the kernel closes any beyond the first
  const ssize_t got = ::recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC);
  if (got <= 0) {
    if (got < 0 && would_block()) return 0;
    const int cause = got < 0 ? errno : write_error_;
    const bool closed = cause == 0 || cause == ECONNRESET || cause == EPIPE;
    end(closed ? "exited or was killed" : "is unreachable: " + errno_text(cause));
    return 0;
  }
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS &&
      rights->cmsg_len == CMSG_LEN(sizeof(int))) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    arriving_.fd = Fd(fd);
    keep_room_above(fd);
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0 && !arriving_.fd) arriving_.fd_lost = true;
  read_ += static_cast<size_t>(got);
  return static_cast<size_t>(got);
}

std::optional<Frame> Channel::receive() {
  if (!ended_.empty()) return std::nullopt;
  // No read passes the end of a frame, so a descriptor arrives with the frame that it belongs to.
  while (read_ < sizeof header_) {
    auto* into = reinterpret_cast<std::byte*>(&header_) + read_;
    if (read_some(into, sizeof header_ - read_) == 0) return std::nullopt;
  }
  if (header_.bytes > max_frame_bytes_) {
    end(text("sent a message of {} bytes; the limit is {}", header_.bytes, max_frame_bytes_));
    return std::nullopt;
  }
  while (read_ < sizeof header_ + header_.bytes) {
    const size_t have = read_ - sizeof header_;
    arriving_.body.resize(std::min<size_t>(header_.bytes, have + kReadStep));
    if (read_some(&arriving_.body[have], arriving_.body.size() - have) == 0) return std::nullopt;
  }
  if (header_.has_fd != 0 && !arriving_.fd && !arriving_.fd_lost) {
    end("sent a message without the file that it announced");
    return std::nullopt;
  }
  read_ = 0;
  arriving_.kind = header_.kind;
  return std::exchange(arriving_, {});
}

}  // namespace rf
