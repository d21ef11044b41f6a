#include "comm/engine.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "executor/gpu/colocated.hpp"

namespace rf {
namespace {

constexpr uint8_t kAllMapped = 1;
constexpr uint8_t kNoFlush = 2;
constexpr uint8_t kCoherent = 4;

uint8_t quality_of(const Links& links) {
  const auto ends = links.ends();
  const bool mapped = links.count(Medium::PeerMapping) == std::ssize(ends);
  const bool flushes = std::ranges::any_of(ends, [](const LinkEnds& end) { return end.flush; });
  return (mapped ? kAllMapped : 0) | (flushes ? 0 : kNoFlush) | (links.coherent() ? kCoherent : 0);
}

}  // namespace

Engine::Engine(std::unique_ptr<Mesh> mesh, int device, const Settings& settings,
               std::shared_ptr<Health> health)
    : connection_(std::move(health), std::move(mesh)), device_(device), tracker_(device) {
  try {
    build(settings);
  } catch (...) {
    connection_.health->fail_creation(*connection_.mesh, current_error());
    throw;
  }
}

Executor& Engine::executor() const { return cpu_ ? static_cast<Executor&>(*cpu_) : *gpu_; }

void Engine::build(const Settings& settings) {
  Health& health = *connection_.health;
  const Deadline deadline(settings.timeout_seconds, [&health] {
    if (health.failed()) throw health.cause();
  });
  const Roster roster(mesh(), settings);
  const Census& census = roster.census();
  placement_ = roster.place(mesh(), settings, deadline);
  sizing_ = choose_sizing(placement_, census, settings);
  picker_ = std::make_unique<Picker>(placement_, settings.algorithm, settings.reproducible);
  link_up(roster, settings, deadline);

  const bool one_node = placement_.nodes.size() == 1;
  const uint8_t quality = agree(quality_of(*links_), deadline);
  const bool all_mapped = one_node && !census.any_cpu && (quality & kAllMapped) != 0;
  const bool coherent = all_mapped && (quality & kCoherent) != 0;
  Sharing sharing = Sharing::None;
  if (placement_.ranks > 1 && (coherent || (one_node && !census.any_gpu))) {
    sharing = std::ranges::all_of(links_->neighbours(), &Neighbour::same_process)
                  ? Sharing::Addresses
                  : Sharing::Windows;
  }

  const ExecutorSetup setup{placement_,
                            sizing_,
                            *links_,
                            mesh().rank(),
                            settings.timeout_seconds,
                            sharing == Sharing::Windows};
  if (device_ == kHost) {
    cpu_ = std::make_unique<CpuExecutor>(setup, roster.crowded());
  } else {
    // Packets are polled by many threads at once, which only a GPU's own memory serves well.
    const std::vector<int> colocated = roster.colocated();
    gpu_ = std::make_unique<GpuExecutor>(
        setup, device_, all_mapped && (quality & kNoFlush) != 0,
        colocated.size() > 1 ? ColocatedRanks::find(mesh().id(), device_, colocated) : nullptr);
  }
  windows_ = std::make_unique<Windows>(mesh(), *links_, executor(), health, device_, sharing,
                                       census.one_gpu, settings.timeout_seconds);
  windows_->share(live_allocations());
  watchdog_ = std::make_unique<Watchdog>(health, executor().status(), links_->doorbell(), settings);

  // A peer that is through already may fail its first call. That is no failure of creation.
  agree(0, Deadline(settings.timeout_seconds, [&health] {
          if (health.code() == rfAborted) throw health.cause();
        }));
  log(rfLogInfo,
      "rank {} of {} on {}: {} nodes, {} channels, slots of {} bytes; links: {} mapped, {} through "
      "host memory, {} through the network",
      mesh().rank(), placement_.ranks, device_ == kHost ? "the CPU" : text("GPU {}", device_),
      placement_.nodes.size(), sizing_.layout.channels, sizing_.layout.slot_bytes,
      links_->count(Medium::PeerMapping), links_->count(Medium::HostMemory),
      links_->count(Medium::Network));
}

void Engine::link_up(const Roster& roster, const Settings& settings, const Deadline& deadline) {
  Health& health = *connection_.health;
  const std::vector<int> peers = neighbours(placement_, mesh().rank());
  health.attach(mesh(), peers);
  mesh().connect(peers, deadline);

  std::vector<Neighbour> described;
  for (const int peer : peers) described.push_back(roster.describe(peer));
  const auto on_broken = [&health](int peer, const std::string& cause) {
    health.lose({peer, false, text("is unreachable over the network: {}", cause)});
  };
  const bool loses = settings.knob("drop_link", UINT64_MAX) == static_cast<uint64_t>(mesh().rank());
  links_ = std::make_unique<Links>(mesh(),
                                   Links::Options{device_, sizing_.layout, settings.peer_mapping,
                                                  loses, settings.interfaces, on_broken},
                                   std::move(described), deadline);
  if (!links_->lossy_peers().empty()) {
    health.warn(
        text("the peer-to-peer link to {} lost its test pattern, so it falls back to host "
             "memory, which is slower; check the IOMMU and ACS with `ringfence doctor`",
             rank_list(links_->lossy_peers())));
  }
}

uint8_t Engine::agree(uint8_t mine, const Deadline& deadline) const {
  for (const Neighbour& peer : links_->neighbours()) {
    mesh().send(peer.rank, Topic::Setup, Writer().put(mine).take());
  }
  for (const Neighbour& peer : links_->neighbours()) {
    mine &= Reader(mesh().receive(peer.rank, Topic::Setup, deadline).body).get<uint8_t>();
  }
  return mine;
}

bool Engine::drain(const Deadline& deadline) {
  if (!executor().quiesce(deadline)) return false;
  watchdog_->collect();
  Health& health = *connection_.health;
  if (links_->network() == nullptr || health.failed()) return true;
  try {
    links_->network()->flush(Deadline(deadline.seconds(), [&health] {
      if (health.failed()) throw health.cause();
    }));
  } catch (const Error& error) {
    health.fail(error);
  }
  return true;
}

}  // namespace rf
