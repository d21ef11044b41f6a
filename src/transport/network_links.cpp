#include "transport/network_links.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "bootstrap/process.hpp"

namespace rf {
namespace {

/// What ranks say on Topic::Network.
enum class Word : uint8_t { Greeting, Closed, Broken };

constexpr std::chrono::seconds kClosedWordWait{1};
constexpr size_t kMaxAddressBytes = 65536;
constexpr size_t kMaxCauseBytes = 1024;

}  // namespace

NetworkLinks::NetworkLinks(Mesh& mesh, const InboxLayout& layout, std::string interfaces)
    : mesh_(mesh), layout_(layout), interfaces_(std::move(interfaces)) {
  ucx();
}

NetworkLinks::~NetworkLinks() {
  for (auto& [peer, link] : links_) {
    const bool told = std::exchange(link.over, true);
    try {
      if (!told) mesh_.send(peer, Topic::Network, Writer().put(Word::Closed).take());
    } catch (...) {
      log(rfLogInfo, "cannot tell rank {} that its link is closed", peer);
    }
  }
  workers_.clear();
}

void NetworkLinks::open(int peer, std::byte* in, std::byte* out, bool pairs_only) {
  mesh_.route(peer);
  Link& link = links_[peer];
  if (link.mirror) fail(rfInternalError, "the link to rank {} is open already", peer);
  link.own.secret = random_word();
  link.own.terms = Writer()
                       .put(layout_.pair_queues)
                       .put(pairs_only ? 0 : layout_.channels)
                       .put(layout_.slot_bytes)
                       .put(layout_.start)
                       .take();
  link.mirror.emplace(layout_, in, out, pairs_only);
}

void NetworkLinks::hear(const Message& message) {
  Reader reader(message.body);
  const auto word = reader.get<Word>();
  Link& link = links_[message.from];
  if (link.over) return;
  if (word == Word::Closed) {
    link.over = true;
    link.ending = "it has closed the link";
  } else if (word == Word::Broken) {
    link.ending = "it reports: " + reader.get_list<std::string>().substr(0, kMaxCauseBytes);
    link.broken_at = Clock::time_point::min();
  } else if (word == Word::Greeting && !link.theirs) {
    Greeting greeting{reader.get<uint64_t>(), reader.get_list<Bytes>(), reader.get_list<Bytes>()};
    if (greeting.address.empty() || greeting.address.size() > kMaxAddressBytes) {
      fail(rfRemoteError, "a UCX address of {} bytes", greeting.address.size());
    }
    link.theirs = std::move(greeting);
  } else {
    fail(rfRemoteError, "a word about its network link that is unknown or out of turn");
  }
}

void NetworkLinks::tend(Clock::time_point now) {
  introducing_ = false;
  if (halted_) return;
  for (auto& [peer, link] : links_) {
    if (link.over || !link.mirror) continue;
    if (const std::optional<Mesh::Loss> loss = mesh_.loss(peer)) {
      if (!loss->goodbye) report(peer, link, "it " + loss->cause);
      if (loss->goodbye) link.ending = "it " + loss->cause;
      link.over = true;
    } else if (link.broken_at) {
      if (now - kClosedWordWait >= *link.broken_at) report(peer, link, link.ending);
    } else if (!link.connected) {
      try {
        introduce(peer, link);
      } catch (...) {
        report(peer, link, current_error().what());
      }
    }
  }
}

void NetworkLinks::introduce(int peer, Link& link) {
  if (link.worker == nullptr) {
    const std::optional<Address> route = mesh_.route(peer);
    introducing_ |= !route;
    if (!route) return;
    const std::string devices = devices_towards(*route, interfaces_);
    if (!workers_.contains(devices)) {
      workers_.emplace(devices, std::make_unique<Worker>(devices, static_cast<Listener&>(*this)));
    }
    log(rfLogInfo, "rank {}: UCX {} reaches rank {} through {}", mesh_.rank(),
        ucx().ucp_get_version_string(), peer, devices.empty() ? "UCX_NET_DEVICES" : devices);
    link.worker = workers_.at(devices).get();
    Writer greeting;
    greeting.put(Word::Greeting).put(link.own.secret).put_list(link.own.terms);
    mesh_.send(peer, Topic::Network, greeting.put_list(link.worker->address()).take());
  }
  if (!link.theirs) return;
  if (link.theirs->terms != link.own.terms) {
    fail(rfMismatch, "its two ends differ in their slots; use the same settings on every rank");
  }
  link.worker->connect(peer, link.theirs->address);
  link.mirror->set_part_bytes(link.worker->part_bytes());
  link.connected = true;
}

void NetworkLinks::report(int peer, Link& link, const std::string& cause) {
  link.over = true;
  link.ending = cause;
  events_.broken.emplace_back(peer, cause);
  mesh_.send(peer, Topic::Network, Writer().put(Word::Broken).put_list(cause).take());
}

void NetworkLinks::pump(Clock::time_point now, const Intake& intake) {
  if (halted_) return;
  send_news(now);
  taker_ = intake.taker;
  for (const auto& [devices, worker] : workers_) {
    if (!intake.deferred || !worker->can_wait()) events_.moved |= worker->progress();
  }
  taker_ = nullptr;
}

bool NetworkLinks::sending() const {
  return std::ranges::any_of(workers_, [](const auto& entry) { return entry.second->busy(); });
}

void NetworkLinks::send_news(Clock::time_point now) {
  for (auto& [peer, link] : links_) {
    if (!link.connected || link.over || link.broken_at) continue;
    try {
      link.hailed = link.hailed ||
                    link.worker->hail(peer, {.secret = link.theirs->secret, .from = mesh_.rank()});
      if (!link.hailed || !link.heard) continue;
      shipments_.clear();
      link.mirror->collect(now, shipments_);
      for (Shipment& shipment : shipments_) {
        shipment.packet.secret = link.theirs->secret;
        shipment.packet.from = mesh_.rank();
        link.worker->send(peer, shipment);
        events_.moved = true;
      }
    } catch (...) {
      report(peer, link, current_error().what());
    }
  }
}

bool NetworkLinks::borrows() const {
  return std::ranges::all_of(workers_, [](const auto& entry) { return entry.second->only_tcp(); });
}

void NetworkLinks::lend(int peer, uint32_t queue, uint32_t message, const std::byte* data) {
  if (std::optional<Mirror>& mirror = links_.at(peer).mirror) mirror->lend(queue, message, data);
}

bool NetworkLinks::has_loans() const {
  const auto unsent = [](const auto& entry) {
    return entry.second.mirror && entry.second.mirror->has_loans();
  };
  return std::ranges::any_of(links_, unsent) ||
         std::ranges::any_of(workers_, [](const auto& entry) { return entry.second->has_loans(); });
}

void NetworkLinks::recall() {
  if (!has_loans()) return;
  halted_ = true;
  for (const auto& [devices, worker] : workers_) worker->halt();
}

bool NetworkLinks::arm(Poller& poller) {
  return halted_ || std::ranges::all_of(workers_, [&](const auto& entry) {
           poller.watch(entry.second->fd(), true);
           return entry.second->arm();
         });
}

bool NetworkLinks::begin(const Packet& packet, size_t bytes, std::byte*& place) noexcept {
  const auto found = links_.find(packet.from);
  if (found == links_.end()) return false;
  Link& link = found->second;
  if (!link.mirror || packet.secret != link.own.secret || link.over) return false;
  link.heard = true;
  try {
    place = link.mirror->begin(packet, bytes);
    events_.arrived |= packet.header_kind != Packet::kNone || packet.drained_queue != Packet::kNone;
    return true;
  } catch (const Error& error) {
    report(packet.from, link, error.what());
    return false;
  }
}

bool NetworkLinks::take(const Packet& packet, std::span<const std::byte> payload) noexcept {
  return taker_ != nullptr && packet.queue != Packet::kPattern &&
         taker_->take({packet.from, packet.queue, packet.message, packet.offset, payload});
}

void NetworkLinks::complete(const Packet& packet, size_t bytes) noexcept {
  Link& link = links_.at(packet.from);
  if (link.over) return;
  try {
    events_.arrived |= link.mirror->complete(packet, bytes);
    events_.moved = true;
  } catch (const Error& error) {
    report(packet.from, link, error.what());
  }
}

void NetworkLinks::failed(int peer, ucs_status_t status) noexcept {
  Link& link = links_.at(peer);
  if (link.over || link.broken_at) return;
  link.broken_at = Clock::now();
  link.ending = "UCX: " + describe_ucx_status(status);
}

bool NetworkLinks::proven(int peer) const {
  const auto found = links_.find(peer);
  if (found == links_.end() || !found->second.mirror) {
    fail(rfInternalError, "the link to rank {} isn't open", peer);
  }
  const Link& link = found->second;
  if (link.over && !link.mirror->proven()) {
    fail(rfRemoteError, "the network link to rank {} doesn't work: {}", peer, link.ending);
  }
  return link.mirror->proven();
}

void NetworkLinks::start_flush() {
  for (auto& [peer, link] : links_) {
    if (link.mirror) link.mirror->start_flush();
  }
}

std::vector<int> NetworkLinks::unflushed() const {
  std::vector<int> peers;
  for (const auto& [peer, link] : links_) {
    if (link.mirror && !link.over && !link.mirror->flushed()) peers.push_back(peer);
  }
  return peers;
}

}  // namespace rf
