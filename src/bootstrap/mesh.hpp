// How ranks find each other, and the control connections between them. No payload travels here.
#pragma once

#include <ringfence/ringfence.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/deadline.hpp"
#include "base/fd.hpp"
#include "base/wire.hpp"
#include "bootstrap/interfaces.hpp"

namespace rf {

inline constexpr size_t kMaxPeerInfoBytes = 4096;
inline constexpr size_t kMaxMessageBytes = size_t{1} << 20;

/// Starts a rendezvous in this process. It ends once its ranks have met, or failed to.
rfUniqueId make_unique_id(const std::string& interfaces);

/// What a message is about. Each topic has its own handler or its own queue.
enum class Topic : uint8_t { Setup, Failure, Recorder, Window, Network, Agreement, Symmetric };

struct Message {
  int from = -1;
  Bytes body;
  Fd fd;  ///< only between ranks of one host
};

/// What a rank brings to a meeting.
struct Introduction {
  std::string interfaces;  ///< as in RINGFENCE_SOCKET_IFNAME
  Bytes info;              ///< shown to all the other ranks
};

/// What tells an all-gather from the others of the same members.
struct Occasion {
  uint64_t name = 0;  ///< those of one name are matched in order
  /// An attempt that has timed out doesn't count for a member that never made it, whose call then
  /// meets the others' next. Otherwise that member gets the timeout as soon as it comes.
  bool retried = false;
};

/// One rank's connections, served by one thread. Every method may be called from any thread.
class Mesh {
 public:
  // A meeting fails on every rank that came, naming ranks: those that didn't come (rfTimeout), gave
  // up or died (rfRemoteError), or share a rank or differ in size or version (rfMismatch).
  static std::unique_ptr<Mesh> meet(const rfUniqueId& id, int rank, int ranks,
                                    const Introduction& self, const Deadline& deadline);
  static std::unique_ptr<Mesh> meet(rfAllGatherFn all_gather, void* context, int rank, int ranks,
                                    const Introduction& self);
  // Instead of `meet`, for a rank that has failed already: the others get the exception being
  // handled as its reason, and it is thrown on.
  [[noreturn]] static void excuse(const rfUniqueId& id, int rank, int ranks);
  [[noreturn]] static void excuse(rfAllGatherFn all_gather, void* context, int rank, int ranks);
  /// Makes a new mesh of `members`, who all call with the same list, in their new rank order. It
  /// needs no other rank to be alive, and the result doesn't depend on this mesh.
  std::unique_ptr<Mesh> meet_again(std::span<const int> members, const Introduction& self,
                                   const Deadline& deadline, Occasion occasion = {});
  /// All `members` call with the same list, and get each one's `value` in that order.
  std::vector<Bytes> all_gather(std::span<const int> members, const Bytes& value,
                                const Deadline& deadline, Occasion occasion = {});

  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  /// Sends what is queued, for at most 200 ms, then says goodbye to each peer.
  ~Mesh();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int ranks() const;
  /// Random, the same on every rank, and no secret.
  [[nodiscard]] uint64_t id() const;
  [[nodiscard]] const Bytes& info(int rank) const;
  /// Equal for ranks that reach each other over Unix sockets: one kernel and network namespace.
  [[nodiscard]] uint64_t host(int rank) const;
  /// Equal for ranks of one process.
  [[nodiscard]] uint64_t process(int rank) const;

  /// Connects to `peers`, each of which lists this rank too, so that their loss is noticed.
  void connect(std::span<const int> peers, const Deadline& deadline);
  /// Queues a message for any other rank, connecting if need be; never blocks. Messages to a peer
  /// keep their order, and those to a lost peer are dropped. `fd` is duplicated.
  void send(int peer, Topic topic, const Bytes& body, int fd = -1);
  /// The next message from `peer` on a topic without a handler. Throws if the peer is lost.
  Message receive(int peer, Topic topic, const Deadline& deadline);

  /// Handlers run on the mesh's thread and must not block; what they throw counts as the loss of
  /// the sender. One gets what was queued before it was set. Once it has been replaced, by an empty
  /// one for instance, it is no longer running.
  void on_message(Topic topic, std::function<void(Message)> handler);

  struct Loss {
    int peer = -1;
    bool goodbye = false;  ///< it destroyed its mesh, as opposed to dying or being unreachable
    std::string cause;     ///< "exited or was killed", "is unreachable: ..."
  };
  /// Called once for each peer whose connection ends or cannot be made, after its last message.
  void on_loss(std::function<void(const Loss&)> handler);
  /// Called if the mesh has run out of descriptors, or its thread has ended with an exception. All
  /// waits throw from then on, and the latter also closes every connection.
  void on_breakdown(std::function<void(const Error&)> handler);
  /// The loss of `peer`, once the handlers have had its last message. Never blocks on a handler.
  [[nodiscard]] std::optional<Loss> loss(int peer) const;

  /// The address of this host that `peer` is known to reach; all zeros for a peer on this host.
  /// Empty until they are connected, which this starts at once. Never blocks.
  std::optional<Address> route(int peer);

 private:
  class State;
  explicit Mesh(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace rf
