#include "executor/cpu/handshake.hpp"

#include <algorithm>
#include <numeric>

namespace rf::cpu {

Handshake::Handshake(const ExecutorSetup& setup, const Port& port)
    : setup_(setup),
      connections_(setup.links.connections()),
      local_(connections_.first(setup.links.local_neighbours().size())),
      port_(port),
      windows_(setup.uses_windows ? local_.size() * kMaxWindows : 0),
      number_(setup.sizing.layout.start),
      offers_(connections_.size()),
      buffers_(local_.size()) {}

FaultReport Handshake::fault(Fault kind, int peer, const Signature& theirs) const {
  return {kind, peer, number_ - setup_.sizing.layout.start - shared_numbers_, job_->signature,
          theirs};
}

void Handshake::begin(const Job& job) {
  job_ = &job;
  ++number_;
  entered_ = job.offers_buffers() && is_mapped(port_.windows, job.locators[0]) &&
             is_mapped(port_.windows, job.locators[1]);
  remote_offer_ = job.remote_offer();
  if (entered_) say(presence::entered(number_));
  const Offer local = entered_ ? Offer{job.locators[0], job.locators[1]} : Offer{};
  for (uint32_t link = 0; link < connections_.size(); ++link) {
    post_header<true>(port_, connections_[link], {HeaderKind::Call, 0, number_}, job.signature,
                      link < local_.size() ? local : Offer::remote(remote_offer_));
    ring(setup_.links.peer_doorbell(link), setup_.crowded);
  }
  unheard_.resize(connections_.size());
  std::iota(unheard_.begin(), unheard_.end(), 0);
}

bool Handshake::hear(Attempt& attempt) {
  std::erase_if(unheard_, [&](uint32_t link) {
    const PeerHeader header = read_header(connections_[link], {HeaderKind::Call, 0, number_});
    if (!header.whole) return false;
    if (!(header.signature == job_->signature)) {
      attempt.fault = fault(Fault::Mismatch, connections_[link].peer, header.signature);
      return false;
    }
    offers_[link] = header.offer;
    return attempt.moved = true;
  });
  if (unheard_.empty()) return true;
  attempt.for_header = true;
  attempt.awaited.clear();
  for (const uint32_t link : unheard_) attempt.awaited.push_back(connections_[link].peer);
  return false;
}

bool Handshake::enter(Attempt& attempt) {
  if (!check_headers(attempt)) return false;
  if (std::ranges::any_of(std::span(offers_).first(local_.size()),
                          [](const Offer& offer) { return offer.first == locator::kStaged; })) {
    leave();
    entered_ = false;
    return true;
  }
  if (!await_presence(presence::entered(number_), attempt)) return false;
  const Signature& signature = job_->signature;
  const auto ranks = static_cast<uint32_t>(setup_.placement.ranks);
  for (uint32_t link = 0; link < local_.size(); ++link) {
    const int peer = local_[link].peer;
    PeerBuffers& theirs = buffers_[link];
    theirs.input = resolve(link, offers_[link].first, signature.input_bytes(ranks));
    theirs.output = resolve(link, offers_[link].second, signature.output_bytes(ranks));
    if ((theirs.input == nullptr && signature.has_input(peer)) ||
        (theirs.output == nullptr && signature.has_output(peer))) {
      attempt.fault = fault(Fault::BadBuffer, peer);
      return false;
    }
  }
  return true;
}

bool Handshake::quit() {
  if (!entered_) return true;
  say(presence::kQuit);
  // Another process only reads, through a mapping of its own, and might be stopped.
  for (uint32_t link = 0; link < local_.size(); ++link) {
    if (setup_.links.neighbours()[link].same_process &&
        std::atomic_ref(presence_in(local_[link].in)).load() == presence::entered(number_)) {
      return false;
    }
  }
  return true;
}

uint64_t& Handshake::presence_in(std::byte* inbox) const {
  return flags_in(inbox, setup_.sizing.layout.pair_queues)->presence;
}

void Handshake::say(uint64_t presence) {
  for (uint32_t link = 0; link < local_.size(); ++link) {
    uint64_t& word = presence_in(local_[link].out);
    if (presence == presence::done(number_)) {
      store_relaxed(&word, presence);
      ring(setup_.links.peer_doorbell(link), setup_.crowded);
    } else {
      std::atomic_ref(word).store(presence);  // with the loads of the peers': see `presence`
    }
  }
}

bool Handshake::await_presence(uint64_t wanted, Attempt& attempt) {
  bool all = true;
  for (const Connection& link : local_) {
    const uint64_t seen = std::atomic_ref(presence_in(link.in)).load();
    if (presence::reached(seen, wanted)) continue;
    all = false;
    attempt.awaited.push_back(link.peer);
    if (seen == presence::kQuit) attempt.fault = fault(Fault::PeerQuit, link.peer);
  }
  return all;
}

void Handshake::set_window(uint32_t link, uint32_t window, const Window& mapped) {
  // Pairs with `resolve`. The peer names a window only while this rank has confirmed it.
  Window& entry = windows_[link * kMaxWindows + window];
  store_relaxed(&entry.base, mapped.base);
  store_relaxed(&entry.bytes, mapped.bytes);
}

std::byte* Handshake::resolve(uint32_t link, uint64_t where, uint64_t bytes) {
  if (windows_.empty()) return reinterpret_cast<std::byte*>(where);
  Window& entry = windows_[link * kMaxWindows + locator::window_of(where)];
  return locator::inside({poll(&entry.base), poll(&entry.bytes)}, where, bytes);
}

}  // namespace rf::cpu
