// Carries links between nodes over UCX. Both inboxes of such a link are in this rank's host memory;
// a proxy thread mirrors what the rank writes to `out` (headers, messages and counts) into the
// peer's `in`, so executors treat it like any other link.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/deadline.hpp"
#include "base/error.hpp"
#include "bootstrap/mesh.hpp"
#include "transport/inbox.hpp"
#include "transport/network_taker.hpp"

namespace rf {

class Network {
 public:
  struct Options {
    InboxLayout layout;
    std::string interfaces;   ///< as in RINGFENCE_SOCKET_IFNAME
    std::string pci_address;  ///< the GPU to run near; empty for a CPU rank
    /// Called, on whichever thread makes progress, after something was written to an `in`.
    std::function<void()> on_arrival;
    /// The same, once for each peer whose link breaks before it has closed it.
    std::function<void(int peer, const std::string& cause)> on_broken;
  };

  /// Throws rfUnsupported in a build without UCX. Takes over Topic::Network.
  Network(Mesh& mesh, Options options);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  /// Stops at once. Afterwards no inbox is touched.
  ~Network();

  /// Starts to mirror a link whose inboxes are in their initial state. Doesn't wait for the peer,
  /// which may open its end much earlier or later. `pairs_only`: they have layout.pair_bytes().
  void open(int peer, std::byte* in, std::byte* out, bool pairs_only);
  /// Waits until a test pattern has come through from each of these opened peers.
  void await(std::span<const int> peers, const Deadline& deadline);
  /// Waits until all that the rank has written has reached its peers, or their links are broken.
  void flush(const Deadline& deadline);

  /// Says that the rank is about to write to its links, so the proxy stops dozing. Cheap. A dozing
  /// proxy still looks every millisecond, because a graph's replay gives no notice.
  void rouse();
  /// Lets a CPU rank do the proxy's work while it waits, instead of competing with it for a core.
  /// The proxy stands back while this is being called. Returns whether anything moved.
  /// What arrives meanwhile is first offered to `taker`, on this thread.
  bool progress(Taker* taker = nullptr);
  /// The same, but what can wait in the kernel stays there until the rank is ready to take it.
  void send_now();
  /// Says that the rank's call is over, so the proxy must finish what is still being sent.
  void leave();

  /// Whether messages may be lent. Only over TCP, where UCX needn't register their memory.
  [[nodiscard]] bool borrows() const;
  /// Sends that message from `data`, not from its slot. Call it before the message is counted as
  /// filled, and keep the bytes as they are while `has_loans`, or until `recall`.
  void lend(int peer, uint32_t queue, uint32_t message, const std::byte* data);
  [[nodiscard]] bool has_loans() const;
  /// For a rank that has failed: lent memory is never read again. UCX cannot cancel a send, so if
  /// one is unfinished, all links stop for good.
  void recall();
  /// Says that the rank stops calling `progress`, to sleep: the proxy takes over at once, instead
  /// of after some milliseconds.
  void hand_over();

 private:
  class Proxy;
  std::unique_ptr<Proxy> proxy_;
};

}  // namespace rf
