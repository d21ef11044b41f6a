// The life of a rank's network connections: opened, introduced over the mesh, used, and closed or
// broken. The caller serializes all calls.
#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "transport/network/workers.hpp"

namespace rf {

class Peers {
 public:
  Peers(Mesh& mesh, Workers& workers, const NetworkOptions& options)
      : mesh_(mesh), workers_(workers), options_(options) {}

  /// Doesn't wait for the peer, which may open its end much earlier or later.
  void open(const ConnectionMemory& memory, const InboxLayout& layout, bool neighbour);
  /// Takes in a message of Topic::Network. Throws if it is malformed.
  void hear(const Message& message);
  /// Connects those that can be. Returns whether some wait for a route, which nothing announces.
  bool introduce();
  /// Ranks that are no neighbours and have greeted this one, whose end wasn't open. Each comes
  /// once.
  std::vector<int> take_callers() { return std::exchange(callers_, {}); }
  /// Hands it to its worker, or keeps it until there is one.
  void route(const NetworkRequest& request);
  void lose(const Worker::Events::Loss& loss);
  /// Notices the connections that have ended.
  void tend(Clock::time_point now);
  /// Tells the peers, so that they don't take the end of their connections for a fault.
  void close_all();

  /// Over how many workers the queues of that connection are spread; 0 until it is connected.
  /// Throws if it has ended.
  [[nodiscard]] size_t streams(int peer) const;
  /// Those that may lack something that this rank has sent, but for one that has stopped and will
  /// find it all in its socket or adapter. Call it until there are none.
  std::vector<int> awaited(Clock::time_point now);

 private:
  /// What each end needs of the other.
  struct Greeting {
    uint64_t secret = 0;
    Bytes terms;  ///< the layout, which must be equal
    uint32_t slot_bytes = 0;
    std::vector<EndpointInfo> endpoints;
  };
  struct Peer {
    const ConnectionMemory* memory = nullptr;  ///< once this rank has opened its end
    InboxLayout layout;
    bool neighbour = false;
    std::vector<Workers::Member*> own;  ///< once this rank has greeted
    std::optional<Greeting> theirs;
    size_t streams = 0;  ///< once it is connected
    std::vector<NetworkRequest> waiting;
    std::string ending;  ///< why it carries nothing more
    /// UCX saw the connection end. The peer's word that it has closed it may be on its way.
    std::optional<Clock::time_point> broken_at;
    bool over = false;
    // While its receipt is overdue.
    std::optional<Clock::time_point> ping_at;
    std::optional<Clock::time_point> pinged_at;
  };

  bool greet(int rank, Peer& peer);
  bool has_stopped(int rank, Peer& peer, Clock::time_point now);
  void connect(int rank, Peer& peer);
  void end(int rank, Peer& peer, const std::string& cause);
  void report(int rank, Peer& peer, const std::string& cause);

  Mesh& mesh_;
  Workers& workers_;
  const NetworkOptions& options_;
  std::unordered_map<int, Peer> peers_;
  std::set<int> unrouted_;    ///< open, and not greeted
  std::vector<int> greeted_;  ///< they may now have both greetings
  std::vector<int> callers_;
};

}  // namespace rf
