#include "comm/engine.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "comm/tuned.hpp"
#include "schedule/rails.hpp"

namespace rf {
namespace {

constexpr uint8_t kAllMapped = 1;
constexpr uint8_t kNoFlush = 2;
constexpr uint8_t kCoherent = 4;
constexpr uint8_t kAllHaveOutboxes = 8;

uint8_t quality_of(const Links& links) {
  const bool mapped = links.count(Medium::PeerMapping) == std::ssize(links.local_neighbours());
  const bool flushes = std::ranges::any_of(links.connections(), &Connection::hdp_flush);
  const bool outboxes = links.outbox() != nullptr && links.count(Medium::PeerMapping) == 0;
  return (outboxes ? kAllHaveOutboxes : 0) | (mapped ? kAllMapped : 0) | (flushes ? 0 : kNoFlush) |
         (links.coherent() ? kCoherent : 0);
}

}  // namespace

Engine::Engine(std::unique_ptr<Mesh> mesh, int device, const Settings& settings,
               std::shared_ptr<Health> health, std::shared_ptr<Hold> hold)
    : attachment_(std::move(health), std::move(mesh)),
      hold_(std::move(hold)),
      device_(device),
      tracker_(device) {
  try {
    build(settings);
  } catch (...) {
    attachment_.health->fail_meeting(current_error());
    throw;
  }
}

Engine::~Engine() {
  watchdog_.reset();
  const std::shared_ptr<Health>& health = attachment_.health;
  try {
    executor_->retire(scratch_->owner(), [health] {
      health->complain(
          "a graph was replayed after its communicator was destroyed, so its calls "
          "did nothing, and its sums are NaN");
    });
  } catch (...) {
    log(rfLogInfo, "rank {}: {}", health->rank(), current_error().what());
  }
}

void Engine::build(const Settings& settings) {
  Health& health = *attachment_.health;
  const Deadline deadline(settings.timeout_seconds, [&health] {
    if (health.failed()) throw health.cause();
  });
  const Roster roster(mesh(), settings);
  Census census = roster.census();
  placement_ = roster.place(mesh(), settings, deadline);
  Network::Pointer network;
  if (placement_.nodes.size() > 1) {
    network = open_network(roster, settings, deadline);
    census.rdma = network->rdma();
    census.streams = network->streams();
  }
  const Tuning tuning = tuning_for(placement_, census, settings);
  sizing_ = choose_sizing(placement_, census, settings, tuning);
  picker_ =
      std::make_unique<Picker>(placement_, settings.algorithm, settings.reproducible, tuning.rules);
  link_up(roster, std::move(network), settings, deadline);

  // The ranks of a node are all each other's neighbours, so they come to the same conclusions.
  const std::span<const Neighbour> node = links_->local_neighbours();
  const uint8_t quality = agree(node, quality_of(*links_), deadline);
  const bool all_mapped = device_ != kHost && (quality & kAllMapped) != 0;
  const bool all_on_cpu = device_ == kHost && std::ranges::none_of(node, &Neighbour::on_gpu);
  uses_outboxes_ = (quality & kAllHaveOutboxes) != 0;
  Sharing sharing = Sharing::None;
  if (!node.empty() && (all_on_cpu || (all_mapped && (quality & kCoherent) != 0))) {
    sharing =
        std::ranges::all_of(node, &Neighbour::same_process) ? Sharing::Addresses : Sharing::Windows;
  }

  // Packets are polled by many threads at once, which only a GPU's own memory serves well.
  const ExecutorSetup setup{.placement = placement_,
                            .sizing = sizing_,
                            .links = *links_,
                            .rank = mesh().rank(),
                            .device = device_,
                            .timeout_seconds = settings.timeout_seconds,
                            .zero_copy = sharing != Sharing::None,
                            .uses_windows = sharing == Sharing::Windows,
                            .packets = all_mapped && (quality & kNoFlush) != 0,
                            .outboxes = uses_outboxes_,
                            .crowded = roster.cores() == 0};
  executor_ = Executor::make(setup, mesh().id(), roster.colocated());
  windows_ = std::make_unique<Windows>(mesh(), *links_, executor(), health, device_, sharing,
                                       census.one_gpu, settings.timeout_seconds);
  windows_->share(live_allocations());
  maps_gpus_ = all_mapped && (node.empty() || sharing != Sharing::None);
  // Colocated ranks must be launched together, which only their common kernels can be.
  stages_use_packets_ = setup.packets && links_->network() == nullptr && !census.any_colocated;
  tables_ =
      std::make_unique<DeviceTables>(*links_, executor(), mesh().rank(), placement_.ranks, device_);
  symmetric_ = std::make_unique<SymmetricWindows>(
      SymmetricWindows::Setup{mesh(), *links_, health, tracker_, *windows_, *tables_, device_,
                              maps_gpus_, settings.timeout_seconds});
  watchdog_ = std::make_unique<Watchdog>(health, *hold_, executor(), links_->doorbell(),
                                         mesh().id(), settings);
  agreement_ = std::make_unique<Agreement>(mesh(), health, neighbours(placement_, mesh().rank()),
                                           settings.timeout_seconds);

  // A peer that is through already may fail its first call. That is no failure of creation.
  agree(links_->neighbours(), 0, Deadline(settings.timeout_seconds, [&health] {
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

Network::Pointer Engine::open_network(const Roster& roster, const Settings& settings,
                                      const Deadline& deadline) const {
  Health& health = *attachment_.health;
  const int rank = mesh().rank();
  return Network::open(
      mesh(),
      {.settings = settings,
       .device = device_,
       .seat = roster.seat(rank),
       .place_on_node = position_of(placement_, rank).seat,
       .cores = std::max(roster.cores(), 1),
       .on_broken =
           [&health](int peer, const std::string& cause) {
             health.lose_link(peer, text("is unreachable over the network: {}", cause));
           },
       .on_failure = [&health](const Error& error) { health.fail(error); },
       .on_warning = [&health](const std::string& warning) { health.warn(warning); }},
      deadline);
}

void Engine::link_up(const Roster& roster, Network::Pointer network, const Settings& settings,
                     const Deadline& deadline) {
  Health& health = *attachment_.health;
  const std::vector<int> peers = neighbours(placement_, mesh().rank());
  health.set_neighbours(peers);
  mesh().connect(peers, deadline);

  std::vector<Neighbour> described;
  for (const int peer : peers) described.push_back(roster.describe(peer));
  const bool loses = settings.knob("drop_link", UINT64_MAX) == static_cast<uint64_t>(mesh().rank());
  links_ = std::make_unique<Links>(mesh(),
                                   Links::Options{device_, sizing_.layout, settings.peer_mapping,
                                                  settings.maps_across_sockets, loses},
                                   std::move(described), std::move(network), deadline);
  if (links_->ipc_failed()) {
    health.warn(
        text("GPU memory cannot be shared between processes, so links fall back to host memory, "
             "which is slower; {}",
             gpu::ipc_advice()));
  }
  if (!links_->lossy_peers().empty()) {
    health.warn(
        text("the peer-to-peer link to {} lost its test pattern, so it falls back to host "
             "memory, which is slower; check the IOMMU and ACS with `ringfence doctor`",
             rank_list(links_->lossy_peers())));
  }
}

uint8_t Engine::agree(std::span<const Neighbour> peers, uint8_t mine,
                      const Deadline& deadline) const {
  for (const Neighbour& peer : peers) {
    mesh().send(peer.rank, Topic::Setup, Writer().put(mine).take());
  }
  for (const Neighbour& peer : peers) {
    mine &= Reader(mesh().receive(peer.rank, Topic::Setup, deadline).body).get<uint8_t>();
  }
  return mine;
}

bool Engine::drain(const Deadline& deadline) {
  if (!executor().quiesce(deadline)) return false;
  watchdog_->collect();
  Health& health = *attachment_.health;
  if (links_->network() == nullptr || health.failed()) return true;
  try {
    links_->network()->drain(Deadline(deadline.seconds(), [&health] {
      if (health.failed()) throw health.cause();
    }));
  } catch (const Error& error) {
    health.fail(error);
  }
  return true;
}

}  // namespace rf
