// Connects to a Listener without blocking. Its addresses race, each with a short head start on the
// next, and the first at which the right listener answers wins.
#pragma once

#include <string>
#include <vector>

#include "bootstrap/poller.hpp"
#include "bootstrap/protocol.hpp"

namespace rf {

class Dialler {
 public:
  /// An address whose host doesn't answer within `silence` is given up.
  Dialler(const Endpoint& target, bool local, int from, std::chrono::milliseconds silence);

  void watch(Poller& poller) const;
  /// Returns the connection once there is one.
  Descriptor advance();

  [[nodiscard]] bool local() const { return local_; }
  [[nodiscard]] bool failed() const;
  /// The target's host answered, but nothing listens there any more.
  [[nodiscard]] bool refused() const { return refused_; }
  /// The latest `advance` found no descriptor for a socket. The next one tries again.
  [[nodiscard]] bool starved() const { return starved_; }
  /// What happened at each address so far.
  [[nodiscard]] std::string report() const;

 private:
  struct Attempt {
    Address address;
    Descriptor socket;
    Clock::time_point started;
    int tries = 0;
    bool knocked = false;
    uint64_t answer = 0;
    size_t read = 0;
    std::string failure;
  };

  Descriptor dial_unix();
  void start(Attempt& attempt);
  bool step(Attempt& attempt);
  void give_up(Attempt& attempt, int cause);

  Endpoint target_;
  bool local_;
  Knock knock_;
  std::chrono::milliseconds silence_;
  std::vector<Attempt> attempts_;
  size_t started_ = 0;
  Clock::time_point next_start_;
  bool refused_ = false;
  bool starved_ = false;
  std::string failure_;
};

}  // namespace rf
