// Dispatchers without a meeting, for tests below the Mesh.
#pragma once

#include <memory>
#include <vector>

#include "bootstrap/dispatcher.hpp"

namespace rf::test {

/// Ranks that believe they are on different hosts, and so use TCP on loopback.
struct Hosts {
  explicit Hosts(int ranks) {
    for (int rank = 0; rank < ranks; ++rank) {
      roster.push_back({listeners.emplace_back("=lo").endpoint(), 0, {}});
      roster.back().endpoint.host = rank;
    }
  }
  std::unique_ptr<Dispatcher> start(int rank) {
    auto dispatcher = std::make_unique<Dispatcher>(std::move(listeners[rank]), rank,
                                                   static_cast<int>(roster.size()));
    dispatcher->set_roster(roster);
    return dispatcher;
  }

  std::vector<Listener> listeners;
  std::vector<Member> roster;
};

}  // namespace rf::test
