// The life of a rank's network links: opened, introduced over the mesh, mirrored, and closed or
// broken. The caller serializes all calls.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bootstrap/mesh.hpp"
#include "bootstrap/poller.hpp"
#include "transport/network_mirror.hpp"
#include "transport/network_taker.hpp"
#include "transport/network_worker.hpp"

namespace rf {

class NetworkLinks final : private Worker::Listener {
 public:
  /// What happened since it was last taken.
  struct Events {
    bool moved = false;
    bool arrived = false;
    std::vector<std::pair<int, std::string>> broken;
  };

  /// What `pump` does with arrivals.
  struct Intake {
    Taker* taker = nullptr;
    bool deferred = false;  ///< leave them for later, where that holds nothing up
  };

  NetworkLinks(Mesh& mesh, const InboxLayout& layout, std::string interfaces);
  NetworkLinks(const NetworkLinks&) = delete;
  NetworkLinks& operator=(const NetworkLinks&) = delete;
  /// Tells the peers, so that they don't take the end of their connections for a fault.
  ~NetworkLinks();

  void open(int peer, std::byte* in, std::byte* out, bool pairs_only);
  /// Takes in a message of Topic::Network. Throws if it is malformed.
  void hear(const Message& message);
  /// The slow work: connecting, and noticing losses.
  void tend(Clock::time_point now);
  /// The quick work: sends what the rank has written, and receives.
  void pump(Clock::time_point now, const Intake& intake);
  [[nodiscard]] bool sending() const;
  Events take_events() { return std::exchange(events_, {}); }
  /// Makes the poller wake for arrivals. Returns false if there is work already.
  bool arm(Poller& poller);
  /// A link waits for its route, which no descriptor announces.
  [[nodiscard]] bool introducing() const { return introducing_; }

  // As in Network.
  [[nodiscard]] bool borrows() const;
  void lend(int peer, uint32_t queue, uint32_t message, const std::byte* data);
  [[nodiscard]] bool has_loans() const;
  void recall();

  /// Throws if the link has ended without its test pattern.
  [[nodiscard]] bool proven(int peer) const;
  void start_flush();
  [[nodiscard]] std::vector<int> unflushed() const;

 private:
  /// What each end needs of the other.
  struct Greeting {
    uint64_t secret = 0;
    Bytes terms;  ///< the layout, which must be equal
    Bytes address;
  };
  struct Link {
    std::optional<Mirror> mirror;  ///< once this rank has opened it
    Greeting own;
    std::optional<Greeting> theirs;
    Worker* worker = nullptr;  ///< once this rank has greeted
    bool connected = false;
    bool hailed = false;  ///< see Worker::hail
    bool heard = false;
    std::string ending;  ///< why it carries nothing more
    /// UCX saw the connection end. The peer's word that it closed the link may be on its way.
    std::optional<Clock::time_point> broken_at;
    bool over = false;
  };

  bool begin(const Packet& packet, size_t bytes, std::byte*& place) noexcept override;
  bool take(const Packet& packet, std::span<const std::byte> payload) noexcept override;
  void complete(const Packet& packet, size_t bytes) noexcept override;
  void failed(int peer, ucs_status_t status) noexcept override;

  void introduce(int peer, Link& link);
  void send_news(Clock::time_point now);
  void report(int peer, Link& link, const std::string& cause);

  Mesh& mesh_;
  InboxLayout layout_;
  std::string interfaces_;
  std::map<int, Link> links_;
  std::map<std::string, std::unique_ptr<Worker>> workers_;  ///< by their devices
  std::vector<Shipment> shipments_;
  Events events_;
  Taker* taker_ = nullptr;  ///< only within `pump`
  bool introducing_ = false;
  bool halted_ = false;  ///< by `recall`
};

}  // namespace rf
