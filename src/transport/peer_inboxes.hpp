// The inboxes in a GPU's own memory, and this rank's mappings of its peers'.
#pragma once

#include <memory>
#include <vector>

#include "base/wire.hpp"
#include "transport/arena.hpp"

namespace rf {

struct Neighbour;

/// Tells a peer where its inbox is.
struct InboxOffer {
  uint64_t token = 0;  ///< 0: there is none
  uint64_t offset = 0;
  uint64_t arena_bytes = 0;
  gpu::IpcHandle handle{};

  /// Throws unless the inbox lies in the arena.
  void check(const InboxLayout& layout, int peer) const;
  /// The arena of a peer in this process.
  [[nodiscard]] std::shared_ptr<Arena> in_process(int peer) const;
};

class PeerInboxes {
 public:
  explicit PeerInboxes(int device) : device_(device) {}

  /// The offer has no token if the GPU has no memory that peers can write.
  InboxOffer allocate(size_t bytes, bool for_other_processes);
  /// Null if there is none.
  [[nodiscard]] std::byte* own() const { return own_ ? own_->address(device_) : nullptr; }
  /// The peer's inbox, or null if it cannot be mapped.
  std::byte* map(const Neighbour& peer, const InboxOffer& offer);
  /// Whether an export or an import was refused.
  [[nodiscard]] bool ipc_failed() const { return ipc_failed_; }

  // To give the memory back for a while. It keeps its content: a queue's counters live there.

  /// Copies this rank's inboxes to the host, and drops its mappings.
  void set_aside(const Hand& hand);
  [[nodiscard]] bool is_set_aside() const { return !saved_.empty(); }
  void free() { own_.reset(); }
  InboxOffer restore(const Hand& hand);
  void forget_saved() { saved_ = Bytes(); }

 private:
  int device_;
  bool exported_ = false;
  bool ipc_failed_ = false;
  std::shared_ptr<Arena> own_;
  std::vector<std::shared_ptr<Arena>> mapped_;
  Bytes saved_;
};

}  // namespace rf
