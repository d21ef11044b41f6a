#include "topology/node_plan.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/types.hpp"
#include "topology/affinity.hpp"
#include "topology/rings.hpp"
#include "topology/trees.hpp"

namespace rf {
namespace {

// Nominal figures for the cost model, which needs only their proportions.
constexpr double kCpuLatencyUs = 0.5;
constexpr double kCpuGbps = 8;  // one core's copy
constexpr double kSharedGpuLatencyUs = 1.5;
constexpr double kSharedGpuGbps = 1200;  // a copy in device memory, which its ranks divide
constexpr double kFabricLatencyUs = 2;
constexpr double kPcieLatencyUs = 3;

void require_seat_count(int64_t seats) {
  if (seats < 1 || seats > kMaxNodeRanks) {
    fail(rfInvalidArgument, "a node has {} ranks; use 1 to {}", seats, kMaxNodeRanks);
  }
}

/// Seats that all share one GPU, or host memory.
NodeLinks in_one_memory(size_t seats, bool on_gpu) {
  NodeLinks links;
  Ring& ring = links.rings.emplace_back(seats);
  std::iota(ring.begin(), ring.end(), 0);
  links.latency_us = on_gpu ? kSharedGpuLatencyUs : kCpuLatencyUs;
  links.link_gbps = on_gpu ? kSharedGpuGbps / static_cast<double>(seats) : kCpuGbps;
  links.rank_gbps = links.link_gbps;
  return links;
}

/// Launchers often deal ranks out to the sockets in turn, which would make every hop a crossing.
NodeLinks between_cpus(std::span<const Seat> seats, const SystemFiles& system) {
  NodeLinks links = in_one_memory(seats.size(), false);
  if (seats.size() <= 3) return links;
  std::vector<int> packages;
  for (const Seat& seat : seats) packages.push_back(package_of_cpu(system, seat.cpu));
  Ring& ring = links.rings.front();
  std::ranges::stable_sort(ring, {}, [&](int seat) { return packages[seat]; });
  std::ranges::rotate(ring, std::ranges::find(ring, 0));
  return links;
}

/// The seats of one vertex follow each other, so the ring enters and leaves it once.
Ring seats_along(const Ring& vertices, std::span<const int> vertex_of) {
  Ring ring;
  for (const int vertex : vertices) {
    for (int seat = 0; seat < std::ssize(vertex_of); ++seat) {
      if (vertex_of[seat] == vertex) ring.push_back(seat);
    }
  }
  return ring;
}

bool leaves_fabric(const LinkGraph& graph, const Ring& ring) {
  for (size_t i = 0; i < ring.size(); ++i) {
    if (graph.link(ring[i], ring[(i + 1) % ring.size()]).path >= Path::PcieSwitch) return true;
  }
  return false;
}

NodeLinks through_graph(const LinkGraph& graph, std::span<const int> vertex_of) {
  if (graph.size() == 1) {
    return in_one_memory(vertex_of.size(), !graph.vertex(0).pci_address.empty());
  }
  const std::vector<Ring> rings = pack_rings(graph, best_ring(graph));
  NodeLinks links;
  for (const Ring& ring : rings) links.rings.push_back(seats_along(ring, vertex_of));
  links.fully_linked = graph.fully_linked();
  // A double binary tree knows nothing of shared GPUs, and would leave one more often than needed.
  if (!links.fully_linked || std::ssize(vertex_of) > graph.size()) {
    links.trees = find_trees(graph, vertex_of, links.rings.front());
  }
  links.latency_us = leaves_fabric(graph, rings.front()) ? kPcieLatencyUs : kFabricLatencyUs;
  links.link_gbps = gbps_per_ring(graph, rings);
  links.rank_gbps =
      std::max(graph.egress_gbps(), links.link_gbps * static_cast<double>(rings.size()));
  return links;
}

/// In order of first use.
std::vector<int> distinct(std::span<const int> gpu_of) {
  std::vector<int> gpus;
  for (const int gpu : gpu_of) {
    if (std::ranges::find(gpus, gpu) == gpus.end()) gpus.push_back(gpu);
  }
  return gpus;
}

/// The seats' positions in the machine, which gains the GPUs that it lacks.
std::vector<int> seat_in(Machine& machine, std::span<const Seat> seats) {
  for (const Seat& seat : seats) {
    if (!seat.pci_address.empty()) machine.gpu(seat.pci_address);
  }
  std::vector<int> gpu_of;
  for (const Seat& seat : seats) {
    gpu_of.push_back(seat.pci_address.empty() ? LinkGraph::kCpus
                                              : machine.find_gpu(seat.pci_address));
  }
  return gpu_of;
}

NodeLinks plan_from_file(std::span<const Seat> seats, const std::string& xml_file) {
  Machine machine = read_machine_file(xml_file);
  const auto in_file = [&](const Seat& seat) { return machine.find_gpu(seat.pci_address) >= 0; };
  const auto on_cpu = [](const Seat& seat) { return seat.pci_address.empty(); };
  const bool describes_seats =
      std::ranges::any_of(seats, in_file) &&
      std::ranges::all_of(seats, [&](const Seat& seat) { return in_file(seat) || on_cpu(seat); });
  if (!describes_seats) return plan_machine(machine, static_cast<int>(seats.size())).links;
  return plan_seats(machine, seat_in(machine, seats)).links;
}

}  // namespace

NodePlan plan_seats(const Machine& machine, std::span<const int> gpu_of) {
  require_seat_count(std::ssize(gpu_of));
  const std::vector<int> gpus = distinct(gpu_of);
  std::vector<int> vertex_of;
  for (const int gpu : gpu_of) {
    vertex_of.push_back(static_cast<int>(std::ranges::find(gpus, gpu) - gpus.begin()));
  }
  LinkGraph graph(machine, gpus);
  NodeLinks links = through_graph(graph, vertex_of);
  return {std::move(graph), std::move(vertex_of), std::move(links)};
}

NodePlan plan_machine(const Machine& machine, int ranks) {
  const int gpus = static_cast<int>(machine.gpus().size());
  if (ranks == 0) ranks = std::max(gpus, 1);
  require_seat_count(ranks);
  std::vector<int> gpu_of(ranks, LinkGraph::kCpus);
  for (int rank = 0; rank < ranks && gpus > 0; ++rank) gpu_of[rank] = rank % gpus;
  return plan_seats(machine, gpu_of);
}

NodeLinks plan_node(std::span<const Seat> seats, const SystemFiles& system) {
  require_seat_count(std::ssize(seats));
  const std::string& first = seats.front().pci_address;
  if (std::ranges::all_of(seats, [&](const Seat& seat) { return seat.pci_address == first; })) {
    return first.empty() ? between_cpus(seats, system) : in_one_memory(seats.size(), true);
  }
  const auto complete = [&](Machine& machine) {
    add_kfd_links(machine, system);
    add_runtime_links(machine);
    return seat_in(machine, seats);
  };
  Machine machine;
  std::vector<int> gpu_of = complete(machine);
  // Loading hwloc is slow, and what it adds, the PCIe tree, matters only to links that run over it.
  if (!LinkGraph(machine, distinct(gpu_of)).fully_linked()) {
    machine = probe_hwloc();
    gpu_of = complete(machine);
  }
  return plan_seats(machine, gpu_of).links;
}

NodeLinks plan_node(std::span<const Seat> seats, const std::string& xml_file) {
  return xml_file.empty() ? plan_node(seats, SystemFiles()) : plan_from_file(seats, xml_file);
}

}  // namespace rf
