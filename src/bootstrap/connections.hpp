// One rank's connections to its peers, made on demand. The caller serializes all calls.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bootstrap/channel.hpp"
#include "bootstrap/dialler.hpp"
#include "bootstrap/listener.hpp"
#include "bootstrap/mesh.hpp"
#include "bootstrap/poll_set.hpp"

namespace rf {

/// A message, and room for what all_gather puts in front of one.
inline constexpr size_t kMaxFrameBytes = kMaxMessageBytes + 64;

class Connections {
 public:
  struct News {
    std::vector<std::pair<int, Frame>> frames;
    std::vector<Mesh::Loss> losses;  ///< each comes after all of its peer's frames
    /// This process is out of descriptors. The connections that it has still work.
    std::optional<Error> shortage;
  };

  Connections(Listener listener, const std::vector<Member>& roster, int rank);

  /// Stops listening on TCP if the roster has one host.
  void close_needless_ports();

  // These three return whether the thread that serves has new work.
  /// A peer whose host is silent for half of this, within limits, is lost.
  bool set_timeout(double seconds);
  bool send(int rank, Parcel parcel);
  /// Dials after `delay`, unless the peer has by then.
  bool want(int rank, Clock::duration delay);
  /// Takes effect in the next `serve`.
  void expel(int rank, const std::string& cause);
  void say_goodbye();

  // Only one thread calls these, and only they close connections.
  void watch(Poller& poller) const;
  News serve(const Poller& poller);
  void close();

  [[nodiscard]] bool has_connected(int rank) const;
  /// This end's address on the first connection to `rank`, if there has been one.
  [[nodiscard]] std::optional<Address> route(int rank) const;
  /// After say_goodbye: nothing is left that closing could lose.
  [[nodiscard]] bool parted() const;

 private:
  struct Line {
    Channel channel;
    bool chosen = false;           ///< by its dialler, among those that raced
    Clock::time_point check_at{};  ///< for silence, if it is TCP
  };
  /// Two ranks that dial at once get two lines. Each sends on one and reads both.
  struct Peer {
    std::list<Line> lines;
    Line* sending = nullptr;
    std::vector<Parcel> waiting;
    std::optional<Clock::time_point> dial_at;
    std::optional<Dialler> dialler;
    bool connected = false;  ///< at any time
    Address route;
    bool goodbye = false;
    std::string cause;  ///< once set, it is lost when its last line ends
    std::optional<Clock::time_point> cut_at;
    bool lost = false;
  };

  void let_in(const Poller* poller, News& news);
  void dial(int rank, Peer& peer, News& news);
  void choose(Peer& peer, Line& line) const;
  /// Returns whether the line has no more for now.
  bool read(int rank, Peer& peer, Line& line, News& news) const;
  [[nodiscard]] bool has_gone_silent(Line& line) const;
  void tend(int rank, Peer& peer, News& news);
  void await(int rank, const Peer& peer);

  std::optional<Listener> listener_;
  const std::vector<Member>& roster_;
  int rank_;
  std::map<int, Peer> peers_;
  PollSet waits_;  ///< by rank
  std::chrono::milliseconds silence_;
  bool leaving_ = false;
};

}  // namespace rf
