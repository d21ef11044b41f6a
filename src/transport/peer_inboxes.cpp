#include "transport/peer_inboxes.hpp"

#include "transport/links.hpp"

namespace rf {

void InboxOffer::check(const InboxLayout& layout, int peer) const {
  if (token != 0 && (offset % InboxLayout::kAlignment != 0 || offset > arena_bytes ||
                     layout.bytes() > arena_bytes - offset)) {
    fail(rfRemoteError, "rank {} offered an inbox that lies outside its memory", peer);
  }
}

std::shared_ptr<Arena> InboxOffer::in_process(int peer) const {
  auto arena = Arena::find(token);
  if (!arena || arena->size() != arena_bytes) {
    fail(rfRemoteError, "rank {} gave up while the links were being made", peer);
  }
  return arena;
}

InboxOffer PeerInboxes::allocate(size_t bytes, bool for_other_processes) {
  InboxOffer offer{.arena_bytes = bytes};
  const gpu::Memory memory = gpu::allocate_coherent(bytes);
  if (!memory) return offer;
  own_ = Arena::publish(std::make_unique<Arena>(memory, bytes), offer.token);
  exported_ = for_other_processes;
  if (exported_) offer.handle = gpu::export_memory(memory.get()).value_or(gpu::IpcHandle{});
  ipc_failed_ |= exported_ && offer.handle == gpu::IpcHandle{};
  return offer;
}

std::byte* PeerInboxes::map(const Neighbour& peer, const InboxOffer& offer) {
  if (offer.token == 0) return nullptr;
  const auto device = gpu::find_device(peer.uuid);
  if (!(device ? gpu::enable_peer_access(device_, *device) : gpu::maps_hidden_peers())) {
    return nullptr;
  }
  if (peer.same_process) {
    return mapped_.emplace_back(offer.in_process(peer.rank))->address(device_) + offer.offset;
  }
  if (offer.handle == gpu::IpcHandle{}) return nullptr;
  const gpu::Memory memory = gpu::import_memory(offer.handle, offer.arena_bytes);
  ipc_failed_ |= !memory && device;  // a hidden GPU may well be out of reach
  if (!memory) return nullptr;
  mapped_.push_back(std::make_shared<Arena>(memory, offer.arena_bytes));
  return memory.get() + offer.offset;
}

void PeerInboxes::set_aside(const Hand& hand) {
  saved_.resize(own_->size());
  hand.copy(saved_.data(), own(), saved_.size());
  mapped_.clear();
}

InboxOffer PeerInboxes::restore(const Hand& hand) {
  const InboxOffer offer = allocate(saved_.size(), exported_);
  if (!own_) fail(rfDeviceError, "GPU {} has no room for {} bytes", device_, saved_.size());
  hand.copy(own(), saved_.data(), saved_.size());
  return offer;
}

}  // namespace rf
