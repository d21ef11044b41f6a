#include "bootstrap/connections.hpp"

#include <algorithm>
#include <utility>

#include "bootstrap/socket.hpp"

namespace rf {
namespace {

using namespace std::chrono_literals;

constexpr auto kMinSilence = 3s;
/// Checks for silence fall on multiples of this, so that all lines share their wake-ups.
using SilenceTicks = std::chrono::duration<int64_t, std::ratio<1, 2>>;
/// How long a peer's other line may stay open after one has ended.
constexpr auto kLastWords = 1s;
constexpr size_t kMaxLines = 4 * kMaxAddresses;
/// From one line in one turn, so that a talkative peer doesn't starve the rest.
constexpr int kMaxFramesAtOnce = 64;

Error shortage(std::string_view what, int peer) {
  return {rfSystemError, text("{} rank {} failed: {}", what, peer, errno_text(EMFILE))};
}

}  // namespace

Connections::Connections(Listener listener, const std::vector<Member>& roster, int rank)
    : listener_(std::move(listener)), roster_(roster), rank_(rank), silence_(kMaxSilence) {}

void Connections::close_needless_ports() {
  if (!listener_) return;
  const uint64_t host = listener_->endpoint().host;
  if (std::ranges::all_of(roster_, [&](const Member& m) { return m.endpoint.host == host; })) {
    listener_->close_tcp();
  }
}

bool Connections::set_timeout(double seconds) {
  const std::chrono::milliseconds half(static_cast<int64_t>(seconds * 500));
  const auto silence = std::clamp<std::chrono::milliseconds>(half, kMinSilence, kMaxSilence);
  if (std::exchange(silence_, silence) <= silence) return false;
  for (auto& [rank, peer] : peers_) {
    for (Line& line : peer.lines) line.check_at = {};
    waits_.wake(rank);
  }
  return !peers_.empty();
}

bool Connections::send(int rank, Parcel parcel) {
  Peer& peer = peers_[rank];
  if (peer.sending != nullptr) {
    Channel& channel = peer.sending->channel;
    channel.send(std::move(parcel));
    return (!channel.flushed() || !channel.ended().empty()) && waits_.wake_by(rank, {});
  }
  if (peer.lost || peer.connected) return false;
  peer.waiting.push_back(std::move(parcel));
  return want(rank, 0s);
}

bool Connections::want(int rank, Clock::duration delay) {
  Peer& peer = peers_[rank];
  if (peer.connected || peer.dialler || !peer.cause.empty()) return false;
  const Clock::time_point when = Clock::now() + delay;
  if (peer.dial_at && *peer.dial_at <= when) return false;
  peer.dial_at = when;
  return waits_.wake_by(rank, when);
}

void Connections::expel(int rank, const std::string& cause) {
  Peer& peer = peers_[rank];
  peer.cause = cause;
  peer.goodbye = false;
  for (Line& line : peer.lines) line.channel.end(cause);
  waits_.wake(rank);
}

void Connections::say_goodbye() {
  leaving_ = true;
  News unheard;
  let_in(nullptr, unheard);
  for (auto& [rank, peer] : peers_) {
    if (peer.waiting.empty()) {
      peer.dial_at.reset();
      peer.dialler.reset();
    }
    for (Line& line : peer.lines) {
      if (line.chosen) line.channel.send(Parcel(Kind::Goodbye));
      if (!line.channel.flushed()) waits_.wake(rank);
    }
  }
}

bool Connections::has_connected(int rank) const {
  const auto found = peers_.find(rank);
  return found != peers_.end() && found->second.connected;
}

std::optional<Address> Connections::route(int rank) const {
  return has_connected(rank) ? std::optional(peers_.at(rank).route) : std::nullopt;
}

bool Connections::parted() const {
  // Closing TCP can discard what is still on its way, so the peer closes first, at the goodbye.
  const auto done = [](const Line& line) {
    return line.chosen && line.channel.local() && line.channel.flushed();
  };
  return std::ranges::all_of(peers_, [&](const auto& entry) {
    return entry.second.waiting.empty() && std::ranges::all_of(entry.second.lines, done);
  });
}

void Connections::close() {
  listener_.reset();
  for (auto& [rank, peer] : peers_) {
    peer = {};
    peer.lost = true;
  }
}

void Connections::watch(Poller& poller) const {
  if (listener_) listener_->watch(poller);
  waits_.watch(poller);
}

void Connections::await(int rank, const Peer& peer) {
  Poller wait;
  if (peer.dial_at) wait.wake_by(*peer.dial_at);
  if (peer.cut_at) wait.wake_by(*peer.cut_at);
  if (peer.dialler) peer.dialler->watch(wait);
  for (const Line& line : peer.lines) {
    line.channel.watch(wait);
    if (!line.channel.local()) wait.wake_by(line.check_at);
  }
  waits_.add(rank, wait);
}

Connections::News Connections::serve(const Poller& poller) {
  News news;
  let_in(&poller, news);
  for (const uint32_t key : waits_.take()) {
    const auto rank = static_cast<int>(key);
    Peer& peer = peers_.at(rank);
    if (!peer.lost) tend(rank, peer, news);
    if (!peer.lost) await(rank, peer);
  }
  return news;
}

void Connections::let_in(const Poller* poller, News& news) {
  if (!listener_) return;
  std::vector<Listener::Guest> guests;
  try {
    guests = listener_->admit(poller);
  } catch (const Error& error) {
    news.shortage = error;
  }
  for (Listener::Guest& guest : guests) {
    if (guest.from < 0 || guest.from >= std::ssize(roster_) || guest.from == rank_) continue;
    Peer& peer = peers_[guest.from];
    if (peer.lost || peer.lines.size() >= kMaxLines) continue;
    peer.lines.push_back({Channel(std::move(guest.socket), guest.local, kMaxFrameBytes)});
    if (guest.local) choose(peer, peer.lines.back());
    waits_.wake(guest.from);
  }
}

void Connections::dial(int rank, Peer& peer, News& news) {
  if (peer.connected) {
    peer.dial_at.reset();
    peer.dialler.reset();
    return;
  }
  if (peer.dial_at && Clock::now() >= *peer.dial_at) {
    const Endpoint& target = roster_[static_cast<size_t>(rank)].endpoint;
    const bool local = target.host == roster_[static_cast<size_t>(rank_)].endpoint.host;
    peer.dialler.emplace(target, local, rank_, silence_);
    peer.dial_at.reset();
  }
  if (!peer.dialler) return;
  Dialler& dialler = *peer.dialler;
  if (Descriptor socket = dialler.advance()) {
    peer.lines.push_back({Channel(std::move(socket), dialler.local(), kMaxFrameBytes)});
    if (!dialler.local()) peer.lines.back().channel.send(Parcel(Kind::Hello));
    choose(peer, peer.lines.back());
  } else if (dialler.failed()) {
    peer.cause = dialler.refused() ? "exited, was killed or has destroyed its communicator"
                                   : "is unreachable: " + dialler.report();
  } else {
    if (dialler.starved()) news.shortage = shortage("connecting to", rank);
    return;
  }
  peer.dialler.reset();
}

void Connections::choose(Peer& peer, Line& line) const {
  line.chosen = true;
  if (!peer.connected) {
    peer.connected = true;
    peer.cause.clear();  // this rank's own dial may have failed
    peer.sending = &line;
    if (!line.channel.local()) peer.route = own_address(line.channel.socket());
    for (Parcel& parcel : peer.waiting) line.channel.send(std::move(parcel));
    peer.waiting.clear();
  }
  if (leaving_) line.channel.send(Parcel(Kind::Goodbye));
}

bool Connections::read(int rank, Peer& peer, Line& line, News& news) const {
  for (int count = 0; count < kMaxFramesAtOnce; ++count) {
    std::optional<Frame> frame = line.channel.receive();
    if (!frame) return true;
    if (!line.chosen) choose(peer, line);
    if (frame->kind == Kind::Goodbye) {
      peer.goodbye = true;
      peer.cause = "destroyed its communicator";
      line.channel.end(peer.cause);
    } else if (frame->fd_lost) {
      news.shortage = shortage("taking shared memory from", rank);
    } else if (frame->kind != Kind::Hello) {
      news.frames.emplace_back(rank, std::move(*frame));
    }
  }
  return false;
}

bool Connections::has_gone_silent(Line& line) const {
  const Clock::time_point now = Clock::now();
  if (line.channel.local() || now < line.check_at) return false;
  const std::chrono::milliseconds left = time_to_silence(line.channel.socket(), silence_);
  line.check_at = std::chrono::ceil<SilenceTicks>(now + left);
  return left == 0ms;
}

void Connections::tend(int rank, Peer& peer, News& news) {
  dial(rank, peer, news);
  const bool cut = peer.cut_at && Clock::now() >= *peer.cut_at;
  for (auto line = peer.lines.begin(); line != peer.lines.end();) {
    Channel& channel = line->channel;
    channel.flush();
    if (read(rank, peer, *line, news) && (cut || has_gone_silent(*line))) {
      channel.end(text("is unreachable: its host has answered nothing for {:.3} s",
                       std::chrono::duration<double>(silence_).count()));
    }
    if (channel.ended().empty()) {
      ++line;
      continue;
    }
    if (line->chosen && peer.cause.empty()) peer.cause = channel.ended();
    if (line->chosen && !peer.cut_at) peer.cut_at = Clock::now() + kLastWords;
    if (peer.sending == &*line) peer.sending = nullptr;
    line = peer.lines.erase(line);
  }
  if (peer.cause.empty() || !peer.lines.empty()) return;
  // Its last messages may be on a connection that still waits at the listener.
  let_in(nullptr, news);
  if (!peer.lines.empty()) return;
  news.losses.push_back({rank, peer.goodbye, peer.cause});
  peer.lost = true;
  peer.waiting.clear();
  peer.dialler.reset();
}

}  // namespace rf
