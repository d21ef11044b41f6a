#include "comm/roster.hpp"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "bootstrap/process.hpp"
#include "comm/tuned.hpp"
#include "executor/gpu/executor.hpp"
#include "stages/kernels.hpp"

namespace rf {
namespace {

constexpr std::array kSharedSettings{"RINGFENCE_ALGO",  "RINGFENCE_REPRODUCIBLE",
                                     "RINGFENCE_P2P",   "RINGFENCE_NODE_SIZES",
                                     "RINGFENCE_KNOBS", "RINGFENCE_TUNING"};
constexpr int kMostRanksOnAGpu = kernels::kBatchWorks;

void describe_cpus(PeerInfo& info) {
  cpu_set_t allowed{};
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    info.cpus = CPU_SETSIZE;  // there are more than the set can name
    return;
  }
  Writer cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    if (info.cpus++ == 0) info.first_cpu = cpu;
    cpus.put(cpu);
  }
  info.cpu_mask = hash_bytes(cpus.take());
}

bool is_ring(std::vector<int> ring) {
  std::ranges::sort(ring);
  int next = 0;
  return std::ranges::all_of(ring, [&](int seat) { return seat == next++; });
}

bool is_tree(const std::vector<int>& parents) {
  const auto seats = static_cast<int>(parents.size());
  const auto reaches_root = [&](int seat) {
    for (int hops = 0; hops < seats && seat >= 0 && seat < seats; ++hops) seat = parents[seat];
    return seat == -1;
  };
  return std::ranges::count(parents, -1) == 1 && std::ranges::all_of(parents, reaches_root);
}

NodeLinks decode(const Bytes& bytes, size_t seats, int sender) {
  Reader reader(bytes);
  NodeLinks links;
  for (auto* lists : {&links.rings, &links.trees}) {
    for (auto count = reader.get<uint32_t>(); count > 0; --count) {
      lists->push_back(reader.get_list<std::vector<int>>());
      if (lists->back().size() != seats) fail(rfRemoteError, "rank {} sent a bad plan", sender);
    }
  }
  links.fully_linked = reader.get<uint8_t>() != 0;
  links.latency_us = reader.get<double>();
  links.link_gbps = reader.get<double>();
  links.rank_gbps = reader.get<double>();
  if (links.rings.empty() || links.rings.size() > kMaxBlocks ||
      (!links.trees.empty() && links.trees.size() != 2) ||
      !std::ranges::all_of(links.rings, is_ring) || !std::ranges::all_of(links.trees, is_tree)) {
    fail(rfRemoteError, "rank {} sent a bad plan", sender);
  }
  return links;
}

}  // namespace

Introduction introduce(int device, int rank, const Settings& settings) {
  if (settings.knob("unfit_rank", UINT64_MAX) == static_cast<uint64_t>(rank)) {
    fail(rfUnsupported, "RINGFENCE_KNOBS makes its device unfit");
  }
  if (settings.tuning) require_same_model(*settings.tuning, settings.tuning_file, device);
  PeerInfo info;
  describe_cpus(info);
  if (device != kHost) {
    const gpu::DeviceInfo& its_gpu = gpu::device_info(device);
    info.uuid = its_gpu.uuid;
    its_gpu.pci_address.copy(info.pci_address.data(), info.pci_address.size() - 1);
    info.resident_blocks = GpuExecutor::load_kernels();
    stages::load_kernels();
    if (info.resident_blocks == 0) fail(rfUnsupported, "{} has no room for a block", its_gpu.name);
  }
  info.max_blocks = settings.max_blocks;
  Writer knobs;
  for (const auto& [key, value] : settings.knobs) knobs.put_list(key).put(value);
  info.settings = {
      static_cast<uint64_t>(settings.algorithm),
      settings.reproducible ? 1U : 0U,
      settings.peer_mapping ? 1U : 0U,
      hash_bytes(Writer().put_list(settings.node_sizes).take()),
      hash_bytes(knobs.take()),
      hash_bytes(Writer().put_list(settings.tuning ? tuning_json(*settings.tuning) : "").take())};
  return {settings.interfaces, Writer().put(info).put_list(std::string()).take()};
}

Introduction excuse(const Error& error, const Settings& settings) {
  const std::string why = std::string(error.what()).substr(0, kMaxPeerInfoBytes / 2);
  return {settings.interfaces, Writer().put(PeerInfo{}).put_list(why).take()};
}

Bytes encode_plan(const NodeLinks& links) {
  Writer writer;
  for (const auto* lists : {&links.rings, &links.trees}) {
    writer.put(static_cast<uint32_t>(lists->size()));
    for (const std::vector<int>& list : *lists) writer.put_list(list);
  }
  writer.put(static_cast<uint8_t>(links.fully_linked));
  return writer.put(links.latency_us).put(links.link_gbps).put(links.rank_gbps).take();
}

Roster::Roster(const Mesh& mesh, const Settings& settings) : mesh_(mesh) {
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    Reader reader(mesh.info(rank));
    infos_.push_back(reader.get<PeerInfo>());
    if (const auto why = reader.get_list<std::string>(); !why.empty()) {
      fail(rfRemoteError, "rank {} failed: {}", rank, why);
    }
    infos_.back().pci_address.back() = '\0';
  }
  check_settings();
  find_nodes(settings.node_sizes);
  take_census();
}

void Roster::check_settings() const {
  for (size_t i = 0; i < kSharedSettings.size(); ++i) {
    std::vector<int> others;
    for (int rank = 1; rank < mesh_.ranks(); ++rank) {
      if (infos_[rank].settings[i] != infos_[0].settings[i]) others.push_back(rank);
    }
    if (!others.empty()) {
      fail(rfMismatch, "rank 0 and {} differ in {} or its config field; give all ranks the same",
           rank_list(others), kSharedSettings[i]);
    }
  }
}

void Roster::find_nodes(const std::vector<int>& sizes) {
  struct Filling {
    size_t node = 0;
    size_t nodes_so_far = 0;
  };
  std::map<uint64_t, Filling> by_host;
  for (int rank = 0; rank < mesh_.ranks(); ++rank) {
    Filling& host = by_host[mesh_.host(rank)];
    if (host.nodes_so_far == 0 ||
        (!sizes.empty() &&
         std::ssize(nodes_[host.node]) == sizes[std::min(host.nodes_so_far, sizes.size()) - 1])) {
      host = {nodes_.size(), host.nodes_so_far + 1};
      nodes_.emplace_back();
    }
    nodes_[host.node].push_back(rank);
    node_of_.push_back(static_cast<int>(host.node));
    if (nodes_[host.node].size() > kMaxNodeRanks) {
      fail(rfInvalidArgument, "the node of rank {} has more than {} ranks, which is the limit",
           nodes_[host.node][0], kMaxNodeRanks);
    }
  }
}

bool Roster::share_gpu(int a, int b) const {
  return infos_[a].on_gpu() && infos_[b].on_gpu() && mesh_.host(a) == mesh_.host(b) &&
         infos_[a].uuid == infos_[b].uuid;
}

void Roster::take_census() {
  std::map<std::pair<uint64_t, std::array<uint8_t, 16>>, std::vector<int>> by_gpu;
  for (int rank = 0; rank < mesh_.ranks(); ++rank) {
    if (infos_[rank].on_gpu()) by_gpu[{mesh_.host(rank), infos_[rank].uuid}].push_back(rank);
    census_.any_cpu |= !infos_[rank].on_gpu();
  }
  census_.any_gpu = !by_gpu.empty();
  census_.gpus = static_cast<int>(by_gpu.size());
  census_.one_gpu = by_gpu.size() == 1;
  census_.blocks = kMaxBlocks;
  census_.processors = INT32_MAX;
  for (const auto& [gpu, ranks] : by_gpu) {
    for (const int rank : ranks) {
      const PeerInfo& info = infos_[rank];
      census_.any_colocated |= std::ranges::any_of(ranks, [&](int other) {
        return other != rank && mesh_.process(other) == mesh_.process(rank);
      });
      const int most = std::min(kMostRanksOnAGpu, info.resident_blocks);
      if (std::ssize(ranks) > most) {
        fail(rfInvalidArgument, "{} share a GPU; at most {} may", rank_list(ranks), most);
      }
      // Kernels that wait for each other must all be resident.
      census_.blocks =
          std::min(census_.blocks, info.resident_blocks / static_cast<int>(ranks.size()));
      census_.processors = std::min(census_.processors, info.resident_blocks);
      if (info.max_blocks <= 0) continue;
      census_.blocks = std::min(census_.blocks, info.max_blocks);
      census_.blocks_given = true;
    }
  }
}

Placement Roster::place(Mesh& mesh, const Settings& settings, const Deadline& deadline) const {
  Bytes mine;
  if (const std::vector<int>& node = nodes_[node_of_[mesh.rank()]]; node[0] == mesh.rank()) {
    std::vector<Seat> seats;
    for (const int rank : node) seats.push_back(seat(rank));
    mine = encode_plan(plan_node(seats, settings.topology_file));
  }
  std::vector<int> everyone(infos_.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  const std::vector<Bytes> plans = mesh.all_gather(everyone, mine, deadline);

  Placement placement;
  placement.ranks = mesh.ranks();
  for (const std::vector<int>& node : nodes_) {
    placement.nodes.push_back({node, decode(plans[node[0]], node.size(), node[0])});
  }
  return placement;
}

Neighbour Roster::describe(int peer) const {
  const int rank = mesh_.rank();
  return {peer, node_of_[peer] == node_of_[rank], mesh_.process(peer) == mesh_.process(rank),
          infos_[peer].on_gpu(), infos_[peer].uuid};
}

std::vector<int> Roster::colocated() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < mesh_.ranks(); ++rank) {
    if (share_gpu(rank, mesh_.rank()) && describe(rank).same_process) ranks.push_back(rank);
  }
  return ranks;
}

int Roster::cores() const {
  const PeerInfo& mine = infos_[mesh_.rank()];
  int rivals = 0;
  for (int rank = 0; rank < mesh_.ranks(); ++rank) {
    if (mesh_.host(rank) == mesh_.host(mesh_.rank()) && infos_[rank].cpu_mask == mine.cpu_mask)
      ++rivals;
  }
  return mine.cpus / rivals;
}

}  // namespace rf
