// Frames over a stream socket, without ever blocking.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "base/fd.hpp"
#include "base/wire.hpp"
#include "bootstrap/poller.hpp"
#include "bootstrap/protocol.hpp"

namespace rf {

struct Frame {
  Kind kind{};
  Bytes body;
  Fd fd;
  bool fd_lost = false;  ///< it came with one, for which this process had no room
};

/// A frame on its way out. Many may share one body.
struct Parcel {
  Parcel(Kind what, std::shared_ptr<const Bytes> shared) : kind(what), body(std::move(shared)) {}
  explicit Parcel(Kind what, Bytes bytes = {})
      : Parcel(what, std::make_shared<const Bytes>(std::move(bytes))) {}

  Kind kind;
  std::shared_ptr<const Bytes> body;
  Fd fd;
};

class Channel {
 public:
  struct Header {
    uint32_t bytes = 0;
    Kind kind{};
    uint8_t has_fd = 0;
    uint16_t unused = 0;
  };

  /// `local`: a Unix socket. A frame above `max_frame_bytes` ends the channel.
  Channel(Descriptor socket, bool local, size_t max_frame_bytes);

  void send(Parcel parcel);
  void flush();
  /// The next whole frame, if there is one.
  std::optional<Frame> receive();
  void end(std::string cause);
  void watch(Poller& poller) const { poller.watch(socket_.get(), true, !flushed()); }

  [[nodiscard]] bool flushed() const { return outgoing_.empty(); }
  /// Set once nothing more will arrive. It reads on from the peer's name: "exited or was killed".
  [[nodiscard]] const std::string& ended() const { return ended_; }
  [[nodiscard]] const Descriptor& socket() const { return socket_; }
  [[nodiscard]] bool local() const { return local_; }

 private:
  bool write_some();
  size_t read_some(std::byte* into, size_t bytes);

  Descriptor socket_;
  bool local_;
  size_t max_frame_bytes_;
  std::string ended_;

  std::list<Parcel> outgoing_;  ///< unlike a deque, it takes no memory while it is empty
  size_t written_ = 0;          ///< of the first parcel, header included
  int write_error_ = 0;

  Header header_;
  size_t read_ = 0;  ///< of the frame that is arriving, header included
  Frame arriving_;
};

}  // namespace rf
