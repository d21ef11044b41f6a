#include "bootstrap/gathering.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "bootstrap/join.hpp"

namespace rf {
namespace {

/// A member may die just after it has finished, while this rank's result is on its way.
constexpr std::chrono::milliseconds kResultWait{500};

Error loss_error(const Mesh::Loss& loss) {
  return {rfRemoteError, text("rank {} {}", loss.peer, loss.cause)};
}

}  // namespace

std::vector<Bytes> Gathering::run(const Bytes& value) {
  if (dispatcher_.rank() != members_.front()) return follow(value);
  std::vector<Bytes> values = collect_values(value);
  hand_out(values);
  return values;
}

Writer Gathering::begin(Step step) const {
  Writer writer;
  writer.put(key_).put(step);
  return writer;
}

void Gathering::send_to_others(Bytes body) {
  const auto shared = std::make_shared<const Bytes>(std::move(body));
  const bool leads = dispatcher_.rank() == members_.front();
  for (const int peer : leads ? members_.subspan(1) : members_.first(1)) {
    dispatcher_.send(peer, {Kind::Gather, shared});
  }
}

Dispatcher::Delivery Gathering::collect() {
  Dispatcher::Delivery delivery = dispatcher_.collect([&](const Bytes& body) {
    if (body.size() <= sizeof(Key)) return true;
    const auto key = Reader(body).get<Key>();
    return key.list == key_.list && key.count <= key_.count;
  });
  std::erase_if(delivery.messages, [&](const Message& message) {
    return message.body.size() <= sizeof(Key) ||
           Reader(message.body).get<Key>().count != key_.count;
  });
  for (Message& message : delivery.messages) {
    message.body.erase(message.body.begin(), message.body.begin() + sizeof(Key));
  }
  return delivery;
}

bool Gathering::expired() {
  try {
    return deadline_.expired();
  } catch (...) {
    Writer verdict = begin(Step::Verdict);
    write_error(verdict, {rfRemoteError,
                          text("rank {} gave up: {}", dispatcher_.rank(), current_error().what())});
    send_to_others(verdict.take());
    throw;
  }
}

void Gathering::fail_all(const Error& error) {
  Writer verdict = begin(Step::Verdict);
  write_error(verdict, error);
  send_to_others(verdict.take());
  throw Error(error);
}

std::vector<Bytes> Gathering::collect_values(const Bytes& value) {
  std::vector<Bytes> values(members_.size());
  values.front() = value;
  std::map<int, size_t> missing;
  for (size_t place = 1; place < members_.size(); ++place) missing[members_[place]] = place;
  const std::map<int, size_t> others = missing;
  dispatcher_.watch(members_);
  while (!missing.empty()) {
    const Dispatcher::Delivery delivery = collect();
    std::optional<double> waited;
    for (const Message& message : delivery.messages) {
      if (!others.contains(message.from)) continue;
      Reader reader(message.body);
      const auto step = reader.get<Step>();
      if (step == Step::Verdict) fail_all(read_error(reader));
      if (step == Step::Expired) waited = reader.get<double>();
      if (step == Step::Value && missing.erase(message.from) == 1) {
        values[others.at(message.from)] = reader.get_list<Bytes>();
      }
    }
    for (const auto& [peer, loss] : delivery.losses) {
      if (others.contains(peer)) fail_all(loss_error(loss));
    }
    if (missing.empty()) break;
    if (expired()) waited = deadline_.seconds();
    if (!waited) continue;
    std::vector<int> ranks;
    ranks.reserve(missing.size());
    for (const auto& [rank, place] : missing) ranks.push_back(rank);
    fail_all({rfTimeout, text("{} didn't join within {} s; every rank must make the same call",
                              rank_list(ranks), *waited)});
  }
  return values;
}

void Gathering::hand_out(const std::vector<Bytes>& values) {
  for (size_t next = 0; next < values.size();) {
    Writer batch = begin(Step::Values);
    size_t bytes = 0;
    do {
      bytes += sizeof(uint32_t) + values[next].size();
      batch.put_list(values[next++]);
    } while (next < values.size() && bytes + values[next].size() <= kMaxMessageBytes);
    send_to_others(batch.take());
  }
  // The caller may destroy the mesh at once, which would cut off a slow reader.
  std::set<int> reading(members_.begin() + 1, members_.end());
  while (!reading.empty()) {
    const Dispatcher::Delivery delivery = collect();
    for (const Message& message : delivery.messages) {
      if (Reader(message.body).get<Step>() != Step::Expired) reading.erase(message.from);
    }
    for (const auto& [peer, loss] : delivery.losses) reading.erase(peer);
    if (!reading.empty() && deadline_.expired()) {
      fail(rfTimeout, "{} didn't answer within {} s",
           rank_list(std::vector(reading.begin(), reading.end())), deadline_.seconds());
    }
  }
}

std::vector<Bytes> Gathering::follow(const Bytes& value) {
  const int leader = members_.front();
  send_to_others(begin(Step::Value).put_list(value).take());
  std::vector<Bytes> values;
  std::optional<Clock::time_point> asked;
  std::optional<Clock::time_point> first_loss;
  for (;;) {
    const Dispatcher::Delivery delivery = collect();
    for (const Message& message : delivery.messages) {
      if (message.from != leader) continue;
      Reader reader(message.body);
      if (reader.get<Step>() == Step::Verdict) throw read_error(reader);
      while (!reader.done() && values.size() < members_.size()) {
        values.push_back(reader.get_list<Bytes>());
      }
    }
    if (values.size() == members_.size()) break;
    const Clock::time_point now = Clock::now();
    if (delivery.losses.contains(leader)) throw loss_error(delivery.losses.at(leader));
    // The leader reports losses too, but it may not have come yet.
    for (const auto& [peer, loss] : delivery.losses) {
      if (loss.goodbye || std::ranges::find(members_, peer) == members_.end()) continue;
      if (!first_loss) first_loss = now;
      if (now - *first_loss > kResultWait) fail_all(loss_error(loss));
    }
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
  send_to_others(begin(Step::Received).take());
  return values;
}

}  // namespace rf
