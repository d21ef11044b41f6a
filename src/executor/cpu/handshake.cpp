#include "executor/cpu/handshake.hpp"

#include <algorithm>
#include <numeric>

namespace rf::cpu {

Handshake::Handshake(const ExecutorSetup& setup, bool crowded)
    : setup_(setup),
      ends_(setup.links.ends()),
      crowded_(crowded),
      windows_(setup.uses_windows ? ends_.size() * kMaxWindows : 0),
      number_(setup.sizing.layout.start),
      headers_(ends_.size()),
      buffers_(ends_.size()) {}

FaultReport Handshake::fault(Fault kind, int peer, const Signature& theirs) const {
  return {kind, peer, number_ - setup_.sizing.layout.start, job_->signature, theirs};
}

void Handshake::begin(const Job& job) {
  job_ = &job;
  ++number_;
  entered_ = job.offers_buffers();
  if (entered_) say(presence::entered(number_));
  for (uint32_t link = 0; link < ends_.size(); ++link) {
    post_header(ends_[link], HeaderKind::Call, number_,
                {job.signature, job.locators[0], job.locators[1]});
    ring(setup_.links.peer_doorbell(link), crowded_);
  }
  unheard_.resize(ends_.size());
  std::iota(unheard_.begin(), unheard_.end(), 0);
}

bool Handshake::hear(Attempt& attempt) {
  std::erase_if(unheard_, [&](uint32_t link) {
    const auto header = read_header(ends_[link], HeaderKind::Call, number_);
    if (!header) return false;
    if (!(header->signature == job_->signature)) {
      attempt.fault = fault(Fault::Mismatch, ends_[link].peer, header->signature);
      return false;
    }
    headers_[link] = *header;
    return attempt.moved = true;
  });
  if (unheard_.empty()) return true;
  attempt.for_header = true;
  attempt.awaited.clear();
  for (const uint32_t link : unheard_) attempt.awaited.push_back(ends_[link].peer);
  return false;
}

bool Handshake::enter(Attempt& attempt) {
  if (!check_headers(attempt)) return false;
  if (std::ranges::any_of(headers_,
                          [](const auto& header) { return header.input == locator::kStaged; })) {
    leave();
    entered_ = false;
    return true;
  }
  if (!await_presence(presence::entered(number_), attempt)) return false;
  const Signature& signature = job_->signature;
  const auto ranks = static_cast<uint32_t>(setup_.placement.ranks);
  for (uint32_t link = 0; link < ends_.size(); ++link) {
    const int peer = ends_[link].peer;
    PeerBuffers& theirs = buffers_[link];
    theirs.input = resolve(link, headers_[link].input, signature.input_bytes(ranks));
    theirs.output = resolve(link, headers_[link].output, signature.output_bytes(ranks));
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
  for (uint32_t link = 0; link < ends_.size(); ++link) {
    if (setup_.links.neighbours()[link].same_process &&
        std::atomic_ref(presence_in(ends_[link].in)).load() == presence::entered(number_)) {
      return false;
    }
  }
  return true;
}

uint64_t& Handshake::presence_in(std::byte* inbox) const {
  return flags_in(inbox, setup_.sizing.layout.pair_queues).presence;
}

void Handshake::say(uint64_t presence) {
  for (uint32_t link = 0; link < ends_.size(); ++link) {
    uint64_t& word = presence_in(ends_[link].out);
    if (presence == presence::done(number_)) {
      release(word, presence);
      ring(setup_.links.peer_doorbell(link), crowded_);
    } else {
      std::atomic_ref(word).store(presence);  // with the loads of the peers': see `presence`
    }
  }
}

bool Handshake::await_presence(uint64_t wanted, Attempt& attempt) {
  bool all = true;
  for (const LinkEnds& link : ends_) {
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
  release(entry.base, mapped.base);
  release(entry.bytes, mapped.bytes);
}

std::byte* Handshake::resolve(uint32_t link, uint64_t where, uint64_t bytes) {
  if (windows_.empty()) return reinterpret_cast<std::byte*>(where);
  Window& entry = windows_[link * kMaxWindows + locator::window_of(where)];
  return locator::inside({acquire(entry.base), acquire(entry.bytes)}, where, bytes);
}

}  // namespace rf::cpu
