// One of two ranks with a network connection, which it uses as an executor would.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "bootstrap/meshes.hpp"
#include "executor/call_header.hpp"
#include "transport/network/network.hpp"
#include "transport/slot_queue.hpp"

namespace rf::test {

/// Message `number` of a queue: its length is awkward, and all its bytes depend on both.
Bytes sample_message(uint32_t slot_bytes, uint32_t queue, uint32_t number);

class Node {
 public:
  /// Collective. `knobs` are as in RINGFENCE_KNOBS.
  Node(Mesh& mesh, const InboxLayout& layout,
       std::map<std::string, uint64_t, std::less<>> knobs = {});
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() {
    held = false;
    network.reset();
  }

  void open();
  /// Waits for the peer's test pattern.
  void await(const Deadline& deadline = ample());

  [[nodiscard]] const Connection& connection() const { return memory_->connection; }
  [[nodiscard]] cpu::SlotQueue<true> slots(uint32_t queue) const {
    return cpu::SlotQueue<true>::of_pair(port, connection_, queue);
  }
  /// The next message of queue 0, between those places. False if there is no room.
  bool put(uint64_t source, uint64_t target, size_t bytes);
  /// Waits for the next message of queue 0, and returns that many bytes of its slot.
  Bytes receive(size_t bytes);
  /// Waits until the sources of queue 0 are free.
  void flush();

  /// Moves `count` sample messages each way on every queue, as far as it can without waiting, and
  /// throws if one is wrong. Returns whether all have moved.
  bool step(uint32_t count);
  /// The same, to the end. If it `helps`, it does the proxy's work as a CPU rank does.
  void exchange(uint32_t count, bool helps);
  std::string broken();

  Network::Pointer network;
  Port port{};
  std::atomic<int> arrivals = 0;
  std::atomic<bool> held = false;  ///< keeps the proxy from going on after an arrival

 private:
  int peer_;
  const ConnectionMemory* memory_ = nullptr;
  Connection connection_{};  ///< with the layout's slots in every queue
  Tickets tickets_{};
  uint32_t stop_ = 0;
  std::vector<uint32_t> sent_;
  std::vector<uint32_t> received_;
  std::mutex mutex_;
  std::string broken_;
};

}  // namespace rf::test
