// Listens on a Unix socket and on TCP, and lets in only those who know the token.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "bootstrap/poller.hpp"
#include "bootstrap/protocol.hpp"

namespace rf {

class Listener {
 public:
  struct Guest {
    Descriptor socket;
    bool local = false;
    int from = -1;  ///< as it claims
  };

  /// Without a usable interface it serves this host alone.
  explicit Listener(const std::string& interfaces);
  /// At those addresses of a named endpoint that this host has. Throws if there are none.
  explicit Listener(const Endpoint& named);

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  /// See interface_trouble().
  [[nodiscard]] const std::string& trouble() const { return trouble_; }
  void close_tcp();

  void watch(Poller& poller) const;
  /// Those whose knock is complete. Without a poller it looks at every socket. Throws
  /// rfSystemError if a connection waits and the process has no descriptor for it. It goes on
  /// listening even then.
  std::vector<Guest> admit(const Poller* poller);

 private:
  struct Stranger {
    Descriptor socket;
    bool local = false;
    Clock::time_point since;
    Knock knock;
    size_t read = 0;
  };

  void listen_at(Address address);
  /// Returns false if it has run out of descriptors.
  bool accept_from(const Descriptor& listener, bool local, std::vector<Guest>& guests);
  /// Returns whether the stranger has been dealt with, one way or the other.
  bool hear(Stranger& stranger, std::vector<Guest>& guests) const;

  Endpoint endpoint_;
  std::string trouble_;
  /// Given up when there is no other, to learn whether the caller is a rank or a stranger.
  Descriptor spare_;
  Descriptor unix_;
  std::vector<Descriptor> tcp_;
  std::deque<Stranger> strangers_;  ///< oldest first
  Clock::time_point paused_until_;
};

}  // namespace rf
