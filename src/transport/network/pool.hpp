// The memory of a rank's network connections, taken as each is needed and bounded in all.
#pragma once

#include <deque>
#include <span>

#include "base/shared_memory.hpp"
#include "platform/gpu.hpp"
#include "transport/connection.hpp"

namespace rf {

/// Of one connection. The spans are the proxy's view of it.
struct ConnectionMemory {
  std::span<std::byte> control;
  std::span<std::byte> slots;  ///< the incoming ones, then as many outgoing
  bool on_gpu = false;         ///< the slots are
  bool favoured = false;       ///< a neighbour, or one of the first other peers
  uint32_t slot_bytes = 0;     ///< the most that a slot of a pair queue can hold
  Connection connection{};     ///< without its slot_bytes

  /// Where the two ends' agreement on slot_bytes is left for the executor.
  [[nodiscard]] uint32_t* agreed_slot_bytes() const {
    return &flags_in(control.data(), 0)->slot_bytes;
  }
  /// The connection with that, if it is there yet.
  [[nodiscard]] Connection as_agreed() const {
    Connection agreed = connection;
    agreed.slot_bytes = __atomic_load_n(agreed_slot_bytes(), __ATOMIC_RELAXED);
    return agreed;
  }

  [[nodiscard]] std::span<std::byte> in_slots() const { return slots.first(slots.size() / 2); }
  [[nodiscard]] std::span<std::byte> out_slots() const { return slots.last(slots.size() / 2); }
};

class ConnectionPool {
 public:
  /// A rank's schedules name at most kMaxNeighbours ranks of other nodes, and a communicator's
  /// slots are sized so that theirs fit in kNeighbourBytes.
  static constexpr size_t kMaxNeighbours = 12;
  static constexpr size_t kNeighbourBytes = size_t{96} << 20;
  /// Other peers, which it only sends to or receives from, get at most kPeerBytes each.
  static constexpr size_t kPeerBytes = size_t{1800} << 10;
  /// The first few get that much, as the stages of a pipeline want. The rest share kSharedBytes.
  static constexpr size_t kFirstPeers = 32;
  static constexpr size_t kSharedBytes = size_t{96} << 20;

  /// `device` is current whenever it is used. With `gpu_direct`, slots lie in its memory.
  ConnectionPool(const InboxLayout& layout, int ranks, int device, bool gpu_direct);

  /// The reference stays valid. Throws if the pool is spent.
  const ConnectionMemory& take(int peer, bool neighbour);
  [[nodiscard]] size_t device_bytes() const { return device_bytes_; }

 private:
  struct Entry {
    SharedMemory host;
    gpu::Memory pinned;  // after `host`, so that it is unpinned before it is unmapped
    gpu::Memory device;
    ConnectionMemory memory;
  };

  [[nodiscard]] size_t control_bytes(uint32_t queues) const;
  /// The slots of the pair queues, for a connection of at most `bytes`.
  [[nodiscard]] uint32_t slot_bytes_within(size_t bytes) const;

  InboxLayout layout_;
  int device_;
  bool gpu_direct_;
  bool has_counters_;
  uint32_t full_slot_bytes_;
  uint32_t shared_slot_bytes_;
  std::deque<Entry> entries_;
  size_t peers_ = 0;  ///< that are no neighbours
  size_t shared_bytes_ = 0;
  size_t device_bytes_ = 0;
};

}  // namespace rf
