#include "network/node.hpp"

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

namespace rf::test {

Bytes sample_message(uint32_t slot_bytes, uint32_t queue, uint32_t number) {
  const uint32_t most = slot_bytes;
  const std::array lengths{most, 0U, 1U, most - 1, most / 2 + 3, 77U, most / 8};
  // Cut from one pool, since making each byte anew is slow under the sanitizers.
  static const std::vector<uint64_t> pool = [] {
    std::vector<uint64_t> words(size_t{1} << 17);
    std::ranges::generate(words, std::mt19937_64(1));
    return words;
  }();
  const std::byte* first = std::as_bytes(std::span(pool)).data() + (number * 977 + queue) % 65521;
  return {first, first + lengths.at((number + queue) % lengths.size())};
}

Node::Node(Mesh& mesh, const InboxLayout& layout,
           std::map<std::string, uint64_t, std::less<>> knobs)
    : peer_(1 - mesh.rank()), sent_(layout.queues()), received_(layout.queues()) {
  const auto record = [this](int peer, const std::string& cause) {
    const std::scoped_lock lock(mutex_);
    broken_ += text("{}: {};", peer, cause);
  };
  NetworkOptions options;
  options.settings.interfaces = "=lo";
  options.settings.rdma = false;
  options.settings.knobs = std::move(knobs);
  options.on_broken = record;
  options.on_failure = [record](const Error& error) { record(-1, error.what()); };
  options.on_warning = [record](const std::string& warning) { record(-1, warning); };
  network = Network::open(mesh, options, ample());
  network->start(layout, [this] {
    ++arrivals;
    while (held) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  network->expect_replays();  // this rank gives no notice of its requests either
  port = {layout, nullptr, network->requests(), &tickets_, &stop_};
}

void Node::open() {
  memory_ = &network->connect(peer_, true);
  connection_ = memory_->connection;
  connection_.slot_bytes = port.layout.slot_bytes;
}

void Node::await(const Deadline& deadline) {
  network->send_test_patterns({&memory_, 1}, 0, deadline);
}

bool Node::put(uint64_t source, uint64_t target, size_t bytes) {
  if (!slots(0).room_for(sent_[0]).holds()) return false;
  slots(0).send(sent_[0]++, {source, target, static_cast<uint32_t>(bytes)});
  return true;
}

Bytes Node::receive(size_t bytes) {
  uint32_t& number = received_[0];
  if (!eventually([&] { return slots(0).arrival_of(number).holds(); })) {
    fail(rfTimeout, "no message came: {}", broken());
  }
  Bytes message(slots(0).incoming(number), slots(0).incoming(number) + bytes);
  slots(0).release(number++);
  return message;
}

void Node::flush() {
  slots(0).start_flush(sent_[0]);
  if (!eventually([&] { return slots(0).flushed(sent_[0]); })) fail(rfTimeout, "it isn't flushed");
}

bool Node::step(uint32_t count) {
  const uint32_t most = port.layout.slot_bytes;
  bool done = true;
  for (uint32_t queue = 0; queue < sent_.size(); ++queue) {
    const cpu::SlotQueue<true> ends = slots(queue);
    for (uint32_t& next = sent_[queue]; next < count && ends.room_for(next).holds(); ++next) {
      const Bytes message = sample_message(most, queue, next);
      std::ranges::copy(message, ends.outgoing(next));
      ends.send(next, static_cast<uint32_t>(message.size()));
    }
    uint32_t& next = received_[queue];
    for (const uint32_t end = next + kSlotsPerLink; next != end && ends.arrival_of(next).holds();
         ++next) {
      const Bytes wanted = sample_message(most, queue, next);
      if (!wanted.empty() && std::memcmp(ends.incoming(next), wanted.data(), wanted.size()) != 0) {
        fail(rfInternalError, "message {} of queue {} is wrong", next, queue);
      }
      ends.release(next);
    }
    done = done && sent_[queue] == count && next == count;
  }
  return done;
}

void Node::exchange(uint32_t count, bool helps) {
  const auto turn = [&] {
    while (helps && network->progress(nullptr)) {
    }
    return step(count);
  };
  if (!eventually(turn)) fail(rfTimeout, "the exchange is stuck: {}", broken());
}

std::string Node::broken() {
  const std::scoped_lock lock(mutex_);
  return broken_;
}

}  // namespace rf::test
