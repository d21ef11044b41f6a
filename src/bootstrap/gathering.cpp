#include "bootstrap/gathering.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "bootstrap/join.hpp"

namespace rf {
namespace {

/// A member may die just after it has finished, while this rank's result is on its way.
constexpr std::chrono::milliseconds kResultWait{500};

Error loss_error(const Mesh::Loss& loss) {
  return {rfRemoteError, text("rank {} {}", loss.peer, loss.cause)};
}

/// For a message whose key has been matched.
Reader past_key(const Message& message) {
  return Reader(std::span(message.body).subspan(sizeof(GatherKey)));
}

}  // namespace

Gathering::Gathering(Dispatcher& dispatcher, std::span<const int> members, Key key,
                     const Deadline& deadline, bool retried)
    : dispatcher_(dispatcher),
      members_(members),
      place_(std::ranges::find(members, dispatcher.rank()) - members.begin()),
      key_(key),
      deadline_(deadline),
      retried_(retried) {}

std::optional<std::vector<Bytes>> Gathering::run(const Bytes& value) {
  if (place_ == 0) {
    auto values = collect_values(value);
    if (values) hand_out(*values);
    return values;
  }
  send_to_others(begin(Step::Value).put_list(value).take());
  auto values = await_values();
  if (values) pass_on();
  return values;
}

Gathering::Places Gathering::other_places() const {
  Places places;
  for (size_t place = 1; place < members_.size(); ++place) places[members_[place]] = place;
  return places;
}

std::span<const int> Gathering::children(size_t place) const {
  const auto rest = members_.subspan(std::min(place * kFanOut + 1, members_.size()));
  return rest.first(std::min(kFanOut, rest.size()));
}

Writer Gathering::begin(Step step) const {
  Writer writer;
  writer.put(key_).put(step);
  return writer;
}

void Gathering::send_to_others(Bytes body) {
  const auto shared = std::make_shared<const Bytes>(std::move(body));
  for (const int peer : place_ == 0 ? members_.subspan(1) : members_.first(1)) {
    dispatcher_.send(peer, {Kind::Gather, shared});
  }
}

Dispatcher::Delivery Gathering::collect() try {
  Dispatcher::Delivery delivery = dispatcher_.collect(key_, losses_seen_);
  losses_seen_ += delivery.losses.size();
  return delivery;
} catch (...) {
  give_up();
}

bool Gathering::expired() try { return deadline_.expired(); } catch (...) {
  give_up();
}

void Gathering::give_up() {
  Writer verdict = begin(Step::Verdict);
  write_error(verdict, {rfRemoteError,
                        text("rank {} gave up: {}", dispatcher_.rank(), current_error().what())});
  send_to_others(verdict.take());
  throw;
}

void Gathering::fail_all(const Error& error) {
  Writer verdict = begin(Step::Verdict);
  write_error(verdict, error);
  send_to_others(verdict.take());
  throw Error(error);
}

void Gathering::time_out(const Places& missing, double seconds) {
  std::vector<int> ranks;
  ranks.reserve(missing.size());
  for (const auto& [rank, place] : missing) ranks.push_back(rank);
  std::ranges::sort(ranks);
  for (const int rank : ranks) {
    if (retried_) dispatcher_.send(rank, Parcel(Kind::Gather, begin(Step::Void).take()));
  }
  fail_all({rfTimeout, text("{} didn't join within {} s; every rank must make the same call",
                            rank_list(ranks), seconds)});
}

std::optional<std::vector<Bytes>> Gathering::collect_values(const Bytes& value) {
  std::vector<Bytes> values(members_.size());
  values.front() = value;
  const Places others = other_places();
  Places missing = others;
  dispatcher_.watch(members_);
  while (!missing.empty()) {
    const Dispatcher::Delivery delivery = collect();
    std::optional<double> waited;
    for (const Message& message : delivery.messages) {
      if (!others.contains(message.from)) continue;
      Reader reader = past_key(message);
      const auto step = reader.get<Step>();
      if (step == Step::Verdict) {
        const Error error = read_error(reader);
        // A member's own timeout says that it had waited in vain for this one.
        if (!retried_ || error.code() != rfTimeout) fail_all(error);
        send_to_others(begin(Step::Void).take());
        return std::nullopt;
      }
      if (step == Step::Expired) waited = reader.get<double>();
      if (step == Step::Value && missing.erase(message.from) == 1) {
        values[others.at(message.from)] = reader.get_list<Bytes>();
      }
    }
    // Deaths first: a member that said goodbye may only have noticed one.
    for (const bool goodbye : {false, true}) {
      for (const Mesh::Loss& loss : delivery.losses) {
        if (loss.goodbye == goodbye && others.contains(loss.peer)) fail_all(loss_error(loss));
      }
    }
    if (missing.empty()) break;
    if (expired()) waited = deadline_.seconds();
    if (waited) time_out(missing, *waited);
  }
  return values;
}

void Gathering::pack(const std::vector<Bytes>& values) {
  for (size_t next = 0; next < values.size();) {
    Writer batch = begin(Step::Values);
    batch.put(static_cast<uint32_t>(next));
    size_t bytes = 0;
    do {
      bytes += sizeof(uint32_t) + values[next].size();
      batch.put_list(values[next++]);
    } while (next < values.size() && bytes + values[next].size() <= kMaxMessageBytes);
    batches_.push_back(std::make_shared<const Bytes>(batch.take()));
  }
}

void Gathering::unpack(Reader& reader, const Bytes& body, std::vector<Bytes>& values) {
  // The parent and the first member may both send a batch.
  if (reader.get<uint32_t>() != values.size()) return;
  while (!reader.done() && values.size() < members_.size()) {
    values.push_back(reader.get_list<Bytes>());
  }
  if (!children(place_).empty()) batches_.push_back(std::make_shared<const Bytes>(body));
}

void Gathering::send_values(int peer) {
  for (const auto& batch : batches_) dispatcher_.send(peer, {Kind::Gather, batch});
}

void Gathering::hand_out(const std::vector<Bytes>& values) {
  pack(values);
  const Places others = other_places();
  Places reading = others;
  Places unserved = others;
  const auto serve = [&](int peer) {
    if (reading.contains(peer) && unserved.erase(peer) == 1) send_values(peer);
  };
  const auto stand_in_for = [&](int peer) {
    reading.erase(peer);
    std::ranges::for_each(children(others.at(peer)), serve);
  };
  std::ranges::for_each(children(0), serve);
  dispatcher_.watch(members_);
  // The caller may destroy the mesh at once, which would cut off a slow reader.
  while (!reading.empty()) {
    const Dispatcher::Delivery delivery = collect();
    for (const Message& message : delivery.messages) {
      if (!others.contains(message.from)) continue;
      const auto step = past_key(message).get<Step>();
      if (step == Step::Received) reading.erase(message.from);
      if (step == Step::Expired) serve(message.from);
      if (step == Step::Verdict) stand_in_for(message.from);
    }
    for (const Mesh::Loss& loss : delivery.losses) {
      if (others.contains(loss.peer)) stand_in_for(loss.peer);
    }
    if (reading.empty() || !expired()) continue;
    std::vector<int> stuck;  // and not merely behind one that is
    for (const auto& [rank, place] : reading) {
      if (!unserved.contains(rank) || !reading.contains(parent(place))) stuck.push_back(rank);
    }
    std::ranges::sort(stuck);
    fail_all(
        {rfTimeout, text("{} didn't answer within {} s", rank_list(stuck), deadline_.seconds())});
  }
}

void Gathering::pass_on() {
  for (const int child : children(place_)) send_values(child);
  send_to_others(begin(Step::Received).take());
}

std::optional<std::vector<Bytes>> Gathering::await_values() {
  const int leader = members_.front();
  dispatcher_.watch(members_.first(1));
  std::vector<Bytes> values;
  std::optional<Clock::time_point> asked;
  std::optional<Mesh::Loss> death;
  Clock::time_point died;
  for (;;) {
    const Dispatcher::Delivery delivery = collect();
    for (const Message& message : delivery.messages) {
      if (message.from != leader && message.from != parent(place_)) continue;
      Reader reader = past_key(message);
      const auto step = reader.get<Step>();
      if (step == Step::Verdict) throw read_error(reader);
      if (step == Step::Void && retried_) return std::nullopt;
      unpack(reader, message.body, values);
      if (values.size() == members_.size()) return values;
    }
    const Clock::time_point now = Clock::now();
    for (const Mesh::Loss& loss : delivery.losses) {
      if (loss.peer == leader) throw loss_error(loss);
      if (death || loss.goodbye || std::ranges::find(members_, loss.peer) == members_.end())
        continue;
      death = loss;
      died = now;
    }
    // The leader reports losses too, but it may not have come yet.
    if (death && now - died > kResultWait) fail_all(loss_error(*death));
    if (expired() && !asked) {
      asked = now;
      send_to_others(begin(Step::Expired).put(deadline_.seconds()).take());
    }
    if (asked && now - *asked > kVerdictWait) {
      fail_all(
          {rfTimeout, text("rank {} didn't join within {} s; every rank must make the same call",
                           leader, deadline_.seconds())});
    }
  }
}

}  // namespace rf
