// A rank's connections to other nodes, over UCX. Its executor pushes requests; a proxy thread pops
// them, and writes what peers send to this rank's inboxes and windows.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/deadline.hpp"
#include "base/settings.hpp"
#include "bootstrap/mesh.hpp"
#include "bootstrap/process.hpp"
#include "topology/node_links.hpp"
#include "transport/network/pool.hpp"
#include "transport/network/receiver.hpp"
#include "transport/network/support.hpp"

namespace rf {

struct NetworkOptions {
  Settings settings;
  int device = kHost;  ///< current in every call that takes memory
  Seat seat;
  int place_on_node = 0;
  int cores = 1;  ///< this rank's share of them

  // These may be called on any thread, and must not call the network.

  /// Once for each peer whose link breaks before it has closed it.
  std::function<void(int peer, const std::string& cause)> on_broken;
  /// This rank's own network has failed.
  std::function<void(const Error&)> on_failure;
  std::function<void(const std::string&)> on_warning;
};

class Network {
 public:
  struct Close {
    void operator()(Network* network) const;
  };
  /// Its end stops the network at once. Afterwards no inbox or window is touched.
  using Pointer = std::unique_ptr<Network, Close>;

  /// Collective: opens the adapters. Throws rfUnsupported in a build without UCX.
  static Pointer open(Mesh& mesh, NetworkOptions options, const Deadline& deadline);

  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  /// These two are the same on every rank. It takes that many queues to use all adapters, or all
  /// of TCP's threads.
  [[nodiscard]] virtual bool rdma() const = 0;
  [[nodiscard]] virtual uint32_t streams() const = 0;
  /// Whether a put's source may be a plain address. Only over TCP, where nothing is registered.
  [[nodiscard]] virtual bool sends_from_addresses() const = 0;

  /// Takes over Topic::Network. `on_arrival` is called, on whichever thread makes progress, after
  /// something was written to an inbox.
  virtual void start(const InboxLayout& layout, std::function<void()> on_arrival) = 0;
  [[nodiscard]] virtual RequestQueue* requests() const = 0;
  /// Doesn't wait for the peer. Only a neighbour's connection has the queues of the collectives.
  virtual const ConnectionMemory& connect(int peer, bool neighbour) = 0;
  /// Puts the first `bytes` of each pair queue's outgoing slots in the peers' incoming ones,
  /// through every worker, and waits for theirs. Returns how many queues that was, for each.
  virtual std::vector<uint32_t> send_test_patterns(
      std::span<const ConnectionMemory* const> connections, uint32_t bytes,
      const Deadline& deadline) = 0;
  /// Waits until all that the rank has sent has reached its peers, or their links are broken. A
  /// peer that has stopped cannot confirm it, so for that one it need only have left this process.
  virtual void drain(const Deadline& deadline) = 0;

  /// Lets puts come from, and go to, the window that `where` names. False if they cannot.
  virtual bool expose(uint64_t where, std::span<std::byte> memory, bool on_gpu) = 0;
  /// For a GPU's memory that `expose` refuses: the proxy copies to it and from it, through the
  /// runtime. Puts to it must be NetworkRequest::kAsMessages.
  virtual void expose_by_copies(uint64_t where, std::span<std::byte> memory) = 0;
  /// Whether `expose` takes a GPU's memory.
  [[nodiscard]] virtual bool reaches_gpu() const = 0;
  virtual void withdraw(uint32_t window) = 0;
  /// For a rank that has failed: its buffers are never touched again. UCX cannot cancel a put, so
  /// all connections end.
  virtual void halt() = 0;

  // For a GPU rank. The proxy sleeps unless one of these says that requests may come.

  /// A Work will count itself in RequestQueue::ended.
  virtual void expect_work() = 0;
  /// A graph has been captured, whose replays give no notice.
  virtual void expect_replays() = 0;

  // For a CPU rank, which does the proxy's work while it waits instead of competing with it for a
  // core. The proxy stands back while `progress` or `send` is being called.

  /// Returns whether anything moved. What arrives is first offered to `receiver`, on this thread.
  virtual bool progress(Receiver* receiver) = 0;
  /// The same, but what can wait in the kernel stays there until the rank is ready to take it.
  virtual void send() = 0;
  /// Says that the rank's call is over, so the proxy must finish what is still being sent.
  virtual void leave() = 0;
  /// Says that the rank is about to sleep: the proxy takes over at once.
  virtual void hand_over() = 0;

  [[nodiscard]] virtual NetworkTraffic traffic() const = 0;

  [[nodiscard]] virtual size_t device_bytes() const = 0;

 protected:
  Network() = default;
  virtual ~Network() = default;

 private:
  uint32_t generation_ = fork_generation();
};

inline void Network::Close::operator()(Network* network) const {
  // A forked child has no proxy thread, and closing would end its parent's connections.
  if (network->generation_ == fork_generation()) delete network;
}

}  // namespace rf
