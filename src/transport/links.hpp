// A rank's links to its neighbours. Making them is collective, and tests each one.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "bootstrap/mesh.hpp"
#include "transport/arena.hpp"
#include "transport/doorbell.hpp"
#include "transport/network/network.hpp"
#include "transport/peer_inboxes.hpp"

namespace rf {

struct Neighbour {
  int rank = -1;
  bool local = false;  ///< on this node
  bool same_process = false;
  bool on_gpu = false;
  std::array<uint8_t, 16> uuid{};
};

enum class Medium : uint8_t { None, PeerMapping, HostMemory, Network };

class Links {
 public:
  struct Options {
    int device = kHost;  ///< current while the links are made
    InboxLayout layout;
    bool peer_mapping = true;
    bool maps_across_sockets = false;
    bool lose_test_writes = false;  ///< plays a peer mapping that drops data
  };

  /// `network` is null on a single node. A link is known by its position among `neighbours()`,
  /// where those of this node come first.
  Links(Mesh& mesh, const Options& options, std::vector<Neighbour> neighbours,
        Network::Pointer network, const Deadline& deadline);

  [[nodiscard]] const InboxLayout& layout() const { return options_.layout; }
  [[nodiscard]] std::span<const Neighbour> neighbours() const { return neighbours_; }
  [[nodiscard]] std::span<const Neighbour> local_neighbours() const {
    return neighbours().first(local_links_);
  }
  [[nodiscard]] std::span<const Connection> connections() const { return connections_; }
  /// -1 if `peer` is no neighbour.
  [[nodiscard]] int link_to(int peer) const;
  /// -1 unless `peer` is another rank of this node.
  [[nodiscard]] int local_link_to(int peer) const {
    const int link = link_to(peer);
    return link >= 0 && neighbours_[link].local ? link : -1;
  }
  /// For sends and receives. A rank that is no neighbour gets a network connection at its first
  /// use.
  Connection connection_to(int peer);

  [[nodiscard]] int count(Medium medium) const;
  /// Whether every peer mapping also keeps ordinary device memory, a user's buffers, coherent.
  [[nodiscard]] bool coherent() const { return coherent_; }
  [[nodiscard]] size_t device_bytes() const {
    return inbox_bytes_ + (network_ ? network_->device_bytes() : 0);
  }
  /// The part of that which `free_inboxes` frees.
  [[nodiscard]] size_t inbox_bytes() const { return inbox_bytes_; }
  /// Peers whose mapping the driver offered, but which lost the test pattern.
  [[nodiscard]] const std::vector<int>& lossy_peers() const { return lossy_peers_; }
  /// Whether the runtime refused to share inboxes between this process and another.
  [[nodiscard]] bool ipc_failed() const { return on_device_.ipc_failed(); }

  /// Every rank has one, and hears network arrivals on it. Null for a peer that never sleeps.
  [[nodiscard]] SharedDoorbell& doorbell() const { return *doorbell_; }
  [[nodiscard]] SharedDoorbell* peer_doorbell(uint32_t link) const { return peer_doorbells_[link]; }
  /// On a single node of three ranks or more, those with links through host memory have an outbox
  /// there, which the peers on those links read. Otherwise these are null.
  [[nodiscard]] std::byte* outbox() const { return outbox_; }
  [[nodiscard]] std::byte* peer_outbox(uint32_t link) const { return peer_outboxes_[link]; }
  /// Null on a single node.
  [[nodiscard]] Network* network() const { return network_.get(); }

  // To suspend and resume. All ranks finish each of these steps before any takes the next.
  void unmap_peers();
  void free_inboxes();
  /// Returns this rank's element of `offers`.
  Bytes restore_inboxes();
  void remap_peers(std::span<const Bytes> offers);

 private:
  /// Of a link's inboxes, in the two GPUs' arenas.
  struct Offsets {
    uint64_t in = 0;
    uint64_t out = 0;
  };

  void find_slots();
  [[nodiscard]] size_t outbox_bytes() const;
  void map_peers(const Hand& hand, const Deadline& deadline);
  void share_host_memory(const Hand& hand, const Deadline& deadline);
  void attach_host_memory(size_t link, const Message& offer);
  std::vector<bool> test(const std::vector<size_t>& links, const Hand& hand, bool writes,
                         const Deadline& deadline);
  void connect_remote(const Hand& hand, const Deadline& deadline);
  [[nodiscard]] uint64_t pattern(int from, int to) const;
  Arena& keep(std::shared_ptr<Arena> arena);

  Mesh& mesh_;
  Options options_;
  std::vector<Neighbour> neighbours_;
  size_t local_links_;
  std::vector<Connection> connections_;
  std::vector<Medium> media_;
  std::vector<SharedDoorbell*> peer_doorbells_;
  std::mutex connecting_;
  std::map<int, const ConnectionMemory*> remote_;
  std::byte* outbox_ = nullptr;
  std::vector<std::byte*> peer_outboxes_;
  std::vector<int> lossy_peers_;
  bool coherent_ = true;
  PeerInboxes on_device_;
  std::vector<Offsets> offsets_;
  size_t inbox_bytes_ = 0;
  SharedDoorbell* doorbell_ = nullptr;
  std::vector<std::shared_ptr<Arena>> arenas_;
  Network::Pointer network_;  // last, so that it stops before the doorbell goes
};

}  // namespace rf
