#include "transport/links.hpp"

#include <algorithm>
#include <new>

#include "topology/affinity.hpp"
#include "topology/node_links.hpp"

namespace rf {
namespace {

constexpr uint64_t kPatternStep = 0x9e3779b97f4a7c15;

InboxOffer read_offer(const Message& message, const InboxLayout& layout) {
  const auto offer = Reader(message.body).get<InboxOffer>();
  offer.check(layout, message.from);
  return offer;
}

std::string pci_address(int device) {
  return device == kHost ? std::string() : gpu::device_info(device).pci_address;
}

}  // namespace

Links::Links(Mesh& mesh, const Options& options, std::vector<Neighbour> neighbours,
             Network::Pointer network, const Deadline& deadline)
    : mesh_(mesh),
      options_(options),
      neighbours_(std::move(neighbours)),
      local_links_(std::ranges::count_if(neighbours_, &Neighbour::local)),
      media_(neighbours_.size(), Medium::None),
      peer_doorbells_(neighbours_.size()),
      peer_outboxes_(neighbours_.size()),
      on_device_(options.device),
      network_(std::move(network)) {
  std::ranges::sort(neighbours_, {},
                    [](const Neighbour& peer) { return std::pair(!peer.local, peer.rank); });
  for (const Neighbour& peer : neighbours_) {
    connections_.push_back(
        {nullptr, nullptr, nullptr, nullptr, nullptr, peer.rank, layout().slot_bytes});
  }
  const Hand hand(options_.device);
  if (options_.device != kHost) map_peers(hand, deadline);
  share_host_memory(hand, deadline);
  find_slots();
  if (network_) connect_remote(hand, deadline);
}

void Links::find_slots() {
  for (Connection& mapped : std::span(connections_).first(local_links_)) {
    mapped.in_slots = mapped.in + InboxLayout::slots_at();
    mapped.out_slots = mapped.out + InboxLayout::slots_at();
  }
}

size_t Links::outbox_bytes() const {
  return network_ || local_links_ < 2 ? 0
                                      : round_up(layout().channel_bytes(), InboxLayout::kAlignment);
}

int Links::link_to(int peer) const {
  for (const std::span part : {local_neighbours(), neighbours().subspan(local_links_)}) {
    const auto found = std::ranges::lower_bound(part, peer, {}, &Neighbour::rank);
    if (found != part.end() && found->rank == peer)
      return static_cast<int>(&*found - neighbours_.data());
  }
  return -1;
}

Connection Links::connection_to(int peer) {
  if (const int link = link_to(peer); link >= 0) return connections_[link];
  const std::scoped_lock lock(connecting_);
  auto found = remote_.find(peer);
  if (found == remote_.end()) found = remote_.emplace(peer, &network_->connect(peer, false)).first;
  return found->second->as_agreed();
}

uint64_t Links::pattern(int from, int to) const {
  return mesh_.id() + (static_cast<uint64_t>(from) << 32) + to;
}

int Links::count(Medium medium) const {
  return static_cast<int>(std::ranges::count(media_, medium));
}

Arena& Links::keep(std::shared_ptr<Arena> arena) { return *arenas_.emplace_back(std::move(arena)); }

void Links::map_peers(const Hand& hand, const Deadline& deadline) {
  std::vector<size_t> links;
  for (size_t link = 0; link < neighbours_.size(); ++link) {
    if (neighbours_[link].local && neighbours_[link].on_gpu) links.push_back(link);
  }
  if (links.empty()) return;

  InboxOffer offer;
  if (options_.peer_mapping) {
    const auto elsewhere = [&](size_t link) { return !neighbours_[link].same_process; };
    offer =
        on_device_.allocate(links.size() * layout().bytes(), std::ranges::any_of(links, elsewhere));
  }
  std::byte* const memory = on_device_.own();
  if (memory != nullptr) {
    inbox_bytes_ = offer.arena_bytes;
    hand.initialize_inboxes(memory, links.size(), layout());
  }
  offsets_.resize(local_links_);
  for (const size_t link : links) {
    mesh_.send(neighbours_[link].rank, Topic::Setup, Writer().put(offer).take());
    if (memory != nullptr) connections_[link].in = memory + offer.offset;
    offsets_[link].in = offer.offset;
    offer.offset += layout().bytes();
  }
  for (const size_t link : links) {
    const Neighbour& peer = neighbours_[link];
    const InboxOffer theirs =
        read_offer(mesh_.receive(peer.rank, Topic::Setup, deadline), layout());
    const auto device = gpu::find_device(peer.uuid);
    const bool too_far = device && !options_.maps_across_sockets &&
                         crosses_sockets(SystemFiles(), gpu::peer_link(options_.device, *device),
                                         pci_address(options_.device), pci_address(*device));
    if (memory != nullptr && !too_far) connections_[link].out = on_device_.map(peer, theirs);
    offsets_[link].out = theirs.offset;
    if (device && connections_[link].out != nullptr) {
      connections_[link].hdp_flush = gpu::flush_register(options_.device, *device);
      coherent_ = coherent_ && gpu::peer_link(options_.device, *device).coherent;
    }
  }

  const std::vector<bool> good = test(links, hand, !options_.lose_test_writes, deadline);
  for (size_t i = 0; i < links.size(); ++i) {
    if (good[i]) {
      media_[links[i]] = Medium::PeerMapping;
    } else {
      connections_[links[i]].hdp_flush = nullptr;
    }
  }
}

void Links::unmap_peers() {
  if (inbox_bytes_ != 0) on_device_.set_aside(Hand(options_.device));
}

void Links::free_inboxes() {
  if (on_device_.is_set_aside()) on_device_.free();
}

Bytes Links::restore_inboxes() {
  if (!on_device_.is_set_aside()) return {};
  return Writer().put(on_device_.restore(Hand(options_.device))).take();
}

void Links::remap_peers(std::span<const Bytes> offers) {
  if (!on_device_.is_set_aside()) return;
  for (size_t link = 0; link < local_links_; ++link) {
    if (media_[link] != Medium::PeerMapping) continue;
    const Neighbour& peer = neighbours_[link];
    auto offer = Reader(offers[peer.rank]).get<InboxOffer>();
    offer.offset = offsets_[link].out;
    offer.check(layout(), peer.rank);
    connections_[link].in = on_device_.own() + offsets_[link].in;
    connections_[link].out = on_device_.map(peer, offer);
    if (connections_[link].out == nullptr) {
      fail(rfSystemError, "the memory of rank {} cannot be mapped again", peer.rank);
    }
  }
  find_slots();
  on_device_.forget_saved();
}

void Links::share_host_memory(const Hand& hand, const Deadline& deadline) {
  std::vector<size_t> links;
  for (size_t link = 0; link < neighbours_.size(); ++link) {
    if (neighbours_[link].local && media_[link] == Medium::None) links.push_back(link);
  }
  InboxOffer offer;
  // The doorbell comes first, and then the outbox.
  offer.offset = InboxLayout::kAlignment + (links.empty() ? 0 : outbox_bytes());
  offer.arena_bytes = offer.offset + links.size() * layout().bytes();
  Arena& arena = keep(Arena::publish(
      std::make_unique<Arena>(SharedMemory::create(offer.arena_bytes)), offer.token));
  if (options_.device != kHost && !links.empty()) {
    place_memory_near(arena.host().data(), arena.size(), pci_address(options_.device));
  }
  doorbell_ = new (arena.host().data()) SharedDoorbell;
  if (!links.empty() && outbox_bytes() != 0) {
    outbox_ = arena.address(options_.device) + InboxLayout::kAlignment;
  }
  for (const size_t link : links) {
    const Neighbour& peer = neighbours_[link];
    initialize_inbox(arena.host().data() + offer.offset, layout());
    connections_[link].in = arena.address(options_.device) + offer.offset;
    mesh_.send(peer.rank, Topic::Setup, Writer().put(offer).take(),
               peer.same_process ? -1 : arena.host().fd().get());
    offer.offset += layout().bytes();
  }
  for (const size_t link : links) {
    attach_host_memory(link, mesh_.receive(neighbours_[link].rank, Topic::Setup, deadline));
  }
  const std::vector<bool> good = test(links, hand, true, deadline);
  for (size_t i = 0; i < links.size(); ++i) {
    if (!good[i]) {
      fail(rfSystemError, "the link to rank {} through shared host memory lost its test pattern",
           neighbours_[links[i]].rank);
    }
    media_[links[i]] = Medium::HostMemory;
  }
}

void Links::attach_host_memory(size_t link, const Message& message) {
  const Neighbour& peer = neighbours_[link];
  const InboxOffer offer = read_offer(message, layout());
  const auto map = [&](size_t offset, size_t bytes) -> Arena& {
    return keep(std::make_shared<Arena>(SharedMemory::map(message.fd, offset, bytes, true)));
  };
  Arena& front = peer.same_process ? keep(offer.in_process(peer.rank))
                                   : map(0, InboxLayout::kAlignment + outbox_bytes());
  if (outbox_bytes() != 0) {
    peer_outboxes_[link] = front.address(options_.device) + InboxLayout::kAlignment;
  }
  connections_[link].out = peer.same_process
                               ? front.address(options_.device) + offer.offset
                               : map(offer.offset, layout().bytes()).address(options_.device);
  if (!peer.on_gpu) peer_doorbells_[link] = reinterpret_cast<SharedDoorbell*>(front.host().data());
}

/// Each end writes a pattern to the other's first slot. Both get the same verdict on a link.
std::vector<bool> Links::test(const std::vector<size_t>& links, const Hand& hand, bool writes,
                              const Deadline& deadline) {
  const size_t at = InboxLayout::slots_at();
  const size_t bytes = std::min<size_t>(layout().slot_bytes, 4096);

  // Tells each peer this end's finding, and combines it with theirs.
  const auto agree = [&](std::vector<bool> findings) {
    for (size_t i = 0; i < links.size(); ++i) {
      mesh_.send(connections_[links[i]].peer, Topic::Setup,
                 Writer().put(static_cast<uint8_t>(findings[i])).take());
    }
    for (size_t i = 0; i < links.size(); ++i) {
      const Message theirs = mesh_.receive(connections_[links[i]].peer, Topic::Setup, deadline);
      if (Reader(theirs.body).get<uint8_t>() == 0) findings[i] = false;
    }
    return findings;
  };

  std::vector<bool> mapped;
  for (const size_t link : links) {
    const Connection& ends = connections_[link];
    mapped.push_back(ends.out != nullptr);
    if (mapped.back() && writes) {
      hand.fill(ends.out + at, bytes, pattern(mesh_.rank(), ends.peer), kPatternStep,
                ends.hdp_flush);
    }
  }
  hand.finish();
  mapped = agree(mapped);

  std::vector<bool> arrived = mapped;
  for (size_t i = 0; i < links.size(); ++i) {
    const Connection& ends = connections_[links[i]];
    arrived[i] = mapped[i] &&
                 hand.holds(ends.in + at, bytes, pattern(ends.peer, mesh_.rank()), kPatternStep);
  }
  arrived = agree(arrived);
  for (size_t i = 0; i < links.size(); ++i) {
    if (mapped[i] && !arrived[i]) lossy_peers_.push_back(connections_[links[i]].peer);
  }
  return arrived;
}

void Links::connect_remote(const Hand& hand, const Deadline& deadline) {
  // Several frames at any MTU, so a path that drops long ones is found.
  constexpr uint32_t kPatternBytes = 20000;
  const size_t queue_bytes = size_t{kSlotsPerLink} * layout().slot_bytes;
  const auto bytes = static_cast<uint32_t>(std::min<size_t>(kPatternBytes, queue_bytes));
  network_->start(layout(), [doorbell = doorbell_] { doorbell->ring(true); });
  std::vector<const ConnectionMemory*> all;
  for (const Neighbour& peer : neighbours().subspan(local_links_)) {
    const Connection& connection =
        all.emplace_back(&network_->connect(peer.rank, true))->connection;
    for (uint32_t queue = 0; queue < std::min(network_->streams(), layout().pair_queues); ++queue) {
      hand.fill(connection.out_slots + queue * queue_bytes, bytes, pattern(mesh_.rank(), peer.rank),
                kPatternStep);
    }
  }
  hand.finish();
  const std::vector<uint32_t> queues = network_->send_test_patterns(all, bytes, deadline);
  for (size_t i = 0; i < all.size(); ++i) {
    const Connection& connection = connections_[local_links_ + i] = all[i]->as_agreed();
    media_[local_links_ + i] = Medium::Network;
    for (uint32_t queue = 0; queue < queues[i]; ++queue) {
      if (!hand.holds(connection.in_slots + queue * queue_bytes, bytes,
                      pattern(connection.peer, mesh_.rank()), kPatternStep)) {
        fail(rfSystemError, "the network link to rank {} damaged its test pattern",
             connection.peer);
      }
    }
  }
}

}  // namespace rf
