#include "transport/network/pool.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "topology/node_links.hpp"

namespace rf {
namespace {

constexpr size_t kLeastSlotBytes = 64;

}  // namespace

ConnectionPool::ConnectionPool(const InboxLayout& layout, int ranks, int device, bool gpu_direct)
    : layout_(layout),
      device_(device),
      gpu_direct_(gpu_direct),
      has_counters_(static_cast<uint32_t>(ranks) <= kMaxOneSidedRanks),
      full_slot_bytes_(slot_bytes_within(kPeerBytes)),
      shared_slot_bytes_(slot_bytes_within(std::min(kPeerBytes, kSharedBytes / ranks))) {}

size_t ConnectionPool::control_bytes(uint32_t queues) const {
  return round_up<size_t>(
      has_counters_ ? InboxLayout::kControlBytes : InboxLayout::flags_at(queues), 4096);
}

uint32_t ConnectionPool::slot_bytes_within(size_t bytes) const {
  const size_t room = bytes - std::min(bytes, control_bytes(layout_.pair_queues));
  const size_t each = room / (size_t{2} * layout_.pair_queues * kSlotsPerLink);
  const size_t unit = each < 4096 ? kLeastSlotBytes : 4096;
  return static_cast<uint32_t>(
      std::clamp<size_t>(each / unit * unit, kLeastSlotBytes, layout_.slot_bytes));
}

const ConnectionMemory& ConnectionPool::take(int peer, bool neighbour) {
  const bool shares = !neighbour && peers_ >= kFirstPeers;
  uint32_t slot_bytes = shares ? shared_slot_bytes_ : full_slot_bytes_;
  // A GPU's slots are pinned whether or not they are used. A CPU's cost nothing until they are.
  if (neighbour && device_ != kHost) slot_bytes = layout_.slot_bytes;

  InboxLayout layout = layout_;
  if (!neighbour) layout = {layout.pair_queues, 0, slot_bytes, 0, layout.start};
  const size_t control = control_bytes(layout.queues());
  const size_t slots = size_t{2} * layout.queues() * kSlotsPerLink * layout.slot_bytes;
  if (shares && shared_bytes_ + control + slots > kSharedBytes) {
    fail(
        rfInvalidUsage,
        "this rank has sent to or received from {} ranks on other nodes, which is the limit; split "
        "the communicator",
        peers_);
  }

  Entry entry{SharedMemory::anonymous(control + (gpu_direct_ ? 0 : slots)), {}, {}, {}};
  std::byte* const host = entry.host.data();
  if (device_ != kHost) {
    place_memory_near(host, entry.host.size(), gpu::device_info(device_).pci_address);
    entry.pinned = gpu::pin(host, entry.host.size());
  }
  if (gpu_direct_) {
    entry.device = gpu::allocate_coherent(slots);
    if (!entry.device) fail(rfDeviceError, "the GPU has no room for {} bytes of slots", slots);
    device_bytes_ += slots;
  }
  initialize_inbox(host, layout);

  std::byte* const seen = entry.pinned ? entry.pinned.get() : host;
  std::byte* const seen_slots = gpu_direct_ ? entry.device.get() : seen + control;

  entry.memory = {
      {host, control}, {gpu_direct_ ? seen_slots : host + control, slots},
      gpu_direct_,     !shares,
      slot_bytes,      {seen, nullptr, seen_slots, seen_slots + slots / 2, nullptr, peer, 0}};

  shared_bytes_ += shares ? control + slots : 0;
  peers_ += neighbour ? 0 : 1;
  return entries_.emplace_back(std::move(entry)).memory;
}

}  // namespace rf
