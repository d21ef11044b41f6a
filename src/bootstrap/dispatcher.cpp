#include "bootstrap/dispatcher.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"

namespace rf {
namespace {

using namespace std::chrono_literals;

constexpr auto kMaxParting = 200ms;
/// One of two ranks dials first, to save a second connection. The other does after this long,
/// which is how it learns that the first is dead.
constexpr auto kSecondDial = 100ms;
/// What one peer may have waiting here; an empty message counts for kLetterBytes.
constexpr size_t kMaxQueuedBytes = size_t{512} << 20;
constexpr size_t kLetterBytes = 512;

[[noreturn]] void fail_lost(const Mesh::Loss& loss) {
  fail(rfRemoteError, "rank {} {}", loss.peer, loss.cause);
}

}  // namespace

Dispatcher::Dispatcher(Listener listener, int rank, int ranks)
    : roster_(ranks),
      rank_(rank),
      connections_(std::move(listener), roster_, rank),
      thread_(start_thread("rf-mesh", [this] { run(); })) {}

Dispatcher::~Dispatcher() {
  {
    const std::scoped_lock lock(handler_mutex_, mutex_);
    handlers_ = {};
    loss_handler_ = {};
    breakdown_handler_ = {};
    leave_by_ = Clock::now() + kMaxParting;
  }
  changed_.notify_all();
  doorbell_.ring();
  thread_.join();
}

const Member& Dispatcher::member(int rank) const {
  if (rank < 0 || rank >= ranks()) {
    fail(rfInternalError, "there is no rank {} among {}", rank, ranks());
  }
  return roster_[static_cast<size_t>(rank)];
}

void Dispatcher::require_peer(int peer) const {
  if (&member(peer) == &member(rank_)) fail(rfInternalError, "rank {} isn't its own peer", peer);
}

void Dispatcher::require_running() const {
  if (breakdown_) throw Error(*breakdown_);
}

void Dispatcher::set_roster(std::vector<Member> roster) {
  const Lock lock(mutex_);
  roster_ = std::move(roster);
  met_ = true;
  changed_.notify_all();
  connections_.close_needless_ports();
  doorbell_.ring();  // a wait on a socket keeps it open
}

void Dispatcher::set_timeout(double seconds) {
  const Lock lock(mutex_);
  if (connections_.set_timeout(seconds)) doorbell_.ring();
}

bool Dispatcher::want_in_turn(int peer) {
  // Each rank dials about half of its peers.
  const bool first = (rank_ < peer) == ((rank_ + peer) % 2 == 0);
  return connections_.want(peer, first ? 0ms : kSecondDial);
}

std::optional<Address> Dispatcher::route(int peer) {
  require_peer(peer);
  const Lock lock(mutex_);
  if (!closed_ && connections_.want(peer, 0ms)) doorbell_.ring();
  return connections_.route(peer);
}

std::optional<Mesh::Loss> Dispatcher::loss(int peer) {
  const Lock lock(mutex_);
  if (delivering_ || !losses_.contains(peer)) return std::nullopt;
  return losses_.at(peer);
}

void Dispatcher::connect(std::span<const int> peers, const Deadline& deadline) {
  std::vector<int> missing(peers.begin(), peers.end());
  std::erase(missing, rank_);
  for (const int peer : missing) require_peer(peer);
  Lock lock(mutex_);
  for (const int peer : missing) want_in_turn(peer);
  doorbell_.ring();
  for (bool expired = false;;) {
    require_running();
    std::erase_if(missing, [&](int peer) { return connections_.has_connected(peer); });
    if (missing.empty()) return;
    for (const int peer : missing) {
      if (losses_.contains(peer)) fail_lost(losses_.at(peer));
    }
    if (expired) {
      fail(rfTimeout, "cannot connect to {} within {} s", rank_list(missing), deadline.seconds());
    }
    changed_.wait_for(lock, Deadline::kPollInterval);
    lock.unlock();  // the check is the caller's code
    expired = deadline.expired();
    lock.lock();
  }
}

void Dispatcher::watch(std::span<const int> peers) {
  const Lock lock(mutex_);
  bool work = false;
  for (const int peer : peers) work |= peer != rank_ && connections_.want(peer, kSecondDial);
  if (work) doorbell_.ring();
}

void Dispatcher::send(int peer, Parcel parcel) {
  require_peer(peer);
  const Lock lock(mutex_);
  if (!closed_ && connections_.send(peer, std::move(parcel))) doorbell_.ring();
}

Message Dispatcher::take(std::deque<Letter>& queue, const std::deque<Letter>::iterator& letter) {
  Message message = std::move(letter->message);
  queue.erase(letter);
  queued_bytes_[message.from] -= kLetterBytes + message.body.size();
  return message;
}

Message Dispatcher::receive(int peer, Topic topic, const Deadline& deadline) {
  require_peer(peer);
  watch({&peer, 1});
  std::deque<Letter>& queue = queues_.at(static_cast<size_t>(topic));
  Lock lock(mutex_);
  const auto find = [&] {
    return std::ranges::find(queue, peer, [](const Letter& letter) { return letter.message.from; });
  };
  while (find() == queue.end()) {
    require_running();
    if (losses_.contains(peer)) fail_lost(losses_.at(peer));
    changed_.wait_for(lock, Deadline::kPollInterval);
    if (find() != queue.end()) break;
    lock.unlock();
    if (deadline.expired()) {
      fail(rfTimeout, "rank {} didn't answer within {} s", peer, deadline.seconds());
    }
    lock.lock();
  }
  return take(queue, find());
}

Dispatcher::Delivery Dispatcher::collect(GatherKey key, size_t losses_seen) {
  Lock lock(mutex_);
  changed_.wait_for(lock, Deadline::kPollInterval,
                    [&] { return gathered_.contains(key) || lost_.size() > losses_seen; });
  require_running();
  Delivery delivery;
  const auto end = gathered_.upper_bound(key);
  for (auto entry = gathered_.lower_bound({key.list, 0}); entry != end;
       entry = gathered_.erase(entry)) {
    Message& message = entry->second;
    queued_bytes_[message.from] -= kLetterBytes + message.body.size();
    if (entry->first == key) delivery.messages.push_back(std::move(message));
  }
  for (const int peer : std::span(lost_).subspan(losses_seen)) {
    delivery.losses.push_back(losses_.at(peer));
  }
  return delivery;
}

void Dispatcher::on_message(Topic topic, std::function<void(Message)> handler) {
  const std::scoped_lock lock(handler_mutex_);
  handlers_.at(static_cast<size_t>(topic)) = std::move(handler);
  doorbell_.ring();
}

void Dispatcher::on_loss(std::function<void(const Mesh::Loss&)> handler) {
  const std::scoped_lock lock(handler_mutex_);
  loss_handler_ = std::move(handler);
  doorbell_.ring();
}

void Dispatcher::on_breakdown(std::function<void(const Error&)> handler) {
  const std::scoped_lock lock(handler_mutex_);
  breakdown_handler_ = std::move(handler);
  // Only written with `handler_mutex_` held too.
  if (breakdown_ && breakdown_handler_) breakdown_handler_(*breakdown_);
}

void Dispatcher::run() {
  try {
    serve();
  } catch (...) {
    break_down(thread_failure());  // first, so that the peers that are connected hear why
    const Lock lock(mutex_);
    closed_ = true;
    connections_.close();
  }
}

void Dispatcher::serve() {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return met_ || leave_by_; });
  if (!met_) return;
  for (bool leaving = false;; lock.lock()) {
    Poller poller;
    poller.watch(doorbell_.fd(), true);
    if (leave_by_) {
      if (!std::exchange(leaving, true)) connections_.say_goodbye();
      if (connections_.parted() || Clock::now() >= *leave_by_) return;
      poller.wake_by(*leave_by_);
    }
    connections_.watch(poller);
    lock.unlock();
    poller.wait();
    if (poller.ready(doorbell_.fd())) doorbell_.clear();
    lock.lock();
    Connections::News news = connections_.serve(poller);
    const std::optional<Error> shortage = news.shortage;
    file(std::move(news));
    delivering_ = true;
    lock.unlock();
    if (shortage) break_down(*shortage);
    changed_.notify_all();
    while (deliver_one()) {
    }
  }
}

void Dispatcher::break_down(const Error& error) {
  const std::scoped_lock running(handler_mutex_);
  if (breakdown_) return;
  if (breakdown_handler_) breakdown_handler_(error);
  const Lock lock(mutex_);
  breakdown_ = error;
}

void Dispatcher::file(Connections::News news) {
  for (auto& [peer, frame] : news.frames) {
    if (losses_.contains(peer)) continue;
    const bool gather = frame.kind == Kind::Gather;
    const auto queue = static_cast<size_t>(frame.kind);
    const size_t bytes = kLetterBytes + frame.body.size();
    if (!gather && queue >= kTopics) {
      expel(peer, text("sent a message of the unknown kind {}", queue));
    } else if (queued_bytes_[peer] + bytes > kMaxQueuedBytes) {
      expel(peer, text("sent more than {} MiB that nobody asked for", kMaxQueuedBytes >> 20));
    } else if (!gather) {
      queued_bytes_[peer] += bytes;
      queues_.at(queue).push_back({letters_++, {peer, std::move(frame.body), std::move(frame.fd)}});
    } else if (frame.body.size() > sizeof(GatherKey)) {
      queued_bytes_[peer] += bytes;
      const auto key = Reader(frame.body).get<GatherKey>();
      gathered_.emplace(key, Message{peer, std::move(frame.body), {}});
    }
  }
  for (Mesh::Loss& loss : news.losses) {
    const int peer = loss.peer;
    if (losses_.emplace(peer, std::move(loss)).second) lost_.push_back(peer);
  }
}

void Dispatcher::expel(int peer, const std::string& cause) {
  connections_.expel(peer, cause);
  doorbell_.ring();
  const auto [loss, fresh] = losses_.insert_or_assign(peer, Mesh::Loss{peer, false, cause});
  if (fresh) lost_.push_back(peer);
}

bool Dispatcher::deliver_one() {
  const std::scoped_lock running(handler_mutex_);
  Lock lock(mutex_);
  size_t next = kTopics;
  for (size_t topic = 0; topic < kTopics; ++topic) {
    if (!handlers_.at(topic) || queues_.at(topic).empty()) continue;
    if (next == kTopics || queues_.at(topic).front().number < queues_.at(next).front().number) {
      next = topic;
    }
  }
  if (next < kTopics) {
    Message message = take(queues_.at(next), queues_.at(next).begin());
    const int peer = message.from;
    const auto handler = handlers_.at(next);
    lock.unlock();
    try {
      handler(std::move(message));
    } catch (...) {
      lock.lock();
      expel(peer, text("sent a bad message: {}", current_error().what()));
      for (std::deque<Letter>& queue : queues_) {
        std::erase_if(queue, [&](const Letter& letter) { return letter.message.from == peer; });
      }
      std::erase_if(gathered_, [&](const auto& entry) { return entry.second.from == peer; });
    }
    return true;
  }
  delivering_ = false;
  if (!loss_handler_ || reported_ == lost_.size()) return false;
  const Mesh::Loss loss = losses_.at(lost_[reported_++]);
  const auto handler = loss_handler_;
  lock.unlock();
  try {
    handler(loss);
  } catch (...) {
    log(rfLogWarn, "rank {}: handling the loss of rank {} failed: {}", rank_, loss.peer,
        current_error().what());
  }
  return true;
}

}  // namespace rf
