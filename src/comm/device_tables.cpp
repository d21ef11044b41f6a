#include "comm/device_tables.hpp"

#include "base/error.hpp"
#include "tracker/allocations.hpp"

namespace rf {

namespace protocol = ringfence::detail;

void DeviceTables::allocate() {
  if (memory_) return;
  if (static_cast<uint32_t>(ranks_) > kMaxOneSidedRanks) {
    fail(rfUnsupported,
         "windows, signals and experts serve up to {} ranks, not {}; split the communicator",
         kMaxOneSidedRanks, ranks_);
  }
  const size_t parts_at = ranks_ * sizeof(protocol::Link);
  const size_t tallies_at = parts_at + size_t{protocol::kWindows} * ranks_ * sizeof(protocol::Part);
  const size_t counters_at =
      tallies_at + size_t{protocol::kCounters} * ranks_ * sizeof(protocol::Tally);
  const size_t bytes = counters_at + InboxLayout::kCounterBytes;
  std::shared_ptr<std::byte> memory = allocate_internal(device_, bytes);
  if (device_ != kHost) {
    executor_.upload(memory.get(), Bytes(bytes).data(), bytes);
    device_bytes_ = bytes;
  }
  memory_ = std::move(memory);
  connected_.resize(ranks_);
  own_counters_ = reinterpret_cast<protocol::Counter*>(memory_.get() + counters_at);

  Status& status = executor_.status();
  handle_.version = RF_DEVICE_VERSION;
  handle_.rank = rank_;
  handle_.ranks = ranks_;
  handle_.counters_at = InboxLayout::kCountersAt;
  handle_.links = reinterpret_cast<protocol::Link*>(memory_.get());
  handle_.tallies = reinterpret_cast<protocol::Tally*>(memory_.get() + tallies_at);
  handle_.parts = reinterpret_cast<protocol::Part*>(memory_.get() + parts_at);
  handle_.violation = &status.violation;
  handle_.stop = &status.stop;
  handle_.stalls = status.stalls;
  if (const Network* network = links_.network()) {
    handle_.proxy = {network->requests()->entries[0].word, &network->requests()->popped, nullptr};
  }
  executor_.describe(handle_);
}

protocol::Link DeviceTables::link_to(int peer) const {
  if (peer == rank_) return {own_counters_, own_counters_, nullptr};
  std::optional<gpu::CaptureRelaxed> relaxed;
  if (device_ != kHost) relaxed.emplace();
  const Connection connection = links_.connection_to(peer);
  const auto counters = [](std::byte* inbox) {
    return inbox == nullptr
               ? nullptr
               : reinterpret_cast<protocol::Counter*>(inbox + InboxLayout::kCountersAt);
  };
  return {counters(connection.in), counters(connection.out), connection.hdp_flush};
}

void DeviceTables::upload_link(int peer) {
  const protocol::Link link = link_to(peer);
  executor_.upload(const_cast<protocol::Link*>(handle_.links + peer), &link, sizeof link);
  connected_[peer] = true;
}

const rfDevComm& DeviceTables::handle() {
  const std::scoped_lock lock(mutex_);
  allocate();
  return handle_;
}

const rfDevComm& DeviceTables::connect(int peer) {
  const std::scoped_lock lock(mutex_);
  allocate();
  if (!connected_[peer]) upload_link(peer);
  return handle_;
}

const rfDevComm& DeviceTables::connect_all() {
  for (int peer = 0; peer < ranks_; ++peer) connect(peer);
  return handle_;
}

void DeviceTables::refresh_links() {
  const std::scoped_lock lock(mutex_);
  for (const Neighbour& peer : links_.local_neighbours()) {
    if (memory_ && connected_[peer.rank]) upload_link(peer.rank);
  }
}

protocol::Part* DeviceTables::part_at(uint32_t row, int peer) {
  return const_cast<protocol::Part*>(handle().parts) + size_t{row} * ranks_ + peer;
}

void DeviceTables::set_part(uint32_t row, int peer, const protocol::Part& part) {
  executor_.upload(part_at(row, peer), &part, sizeof part);
}

void DeviceTables::revoke_part(uint32_t row, int peer) {
  constexpr uint64_t kNone = 0;
  uint64_t* window = &part_at(row, peer)->window;
  // It orders nothing. The rest stays, for a call that has just found its window there.
  device_ == kHost ? __atomic_store_n(window, kNone, __ATOMIC_RELAXED)
                   : executor_.upload(window, &kNone, sizeof kNone);
}

void DeviceTables::forget_signals(int peer, uint32_t counter) {
  protocol::Tally& tally =
      connect(peer).tallies[static_cast<size_t>(peer) * protocol::kCounters + counter];
  executor_.upload(&tally.awaited, &link_to(peer).in[counter].arrived, sizeof tally.awaited);
}

}  // namespace rf
