#include "topo.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "base/error.hpp"

namespace rf::cli {
namespace {

NodePlan plan_chosen(const Machine& machine, const std::vector<int>& chosen) {
  if (chosen.empty()) return plan_machine(machine);
  std::set<int> seen;
  for (const int gpu : chosen) {
    if (gpu < 0 || gpu >= std::ssize(machine.gpus())) {
      fail(rfInvalidArgument, "--gpus names GPU {}, but there are {}, numbered from 0", gpu,
           machine.gpus().size());
    }
    if (!seen.insert(gpu).second) fail(rfInvalidArgument, "--gpus names GPU {} twice", gpu);
  }
  return plan_seats(machine, chosen);
}

double pcie_gbps(const Device& nic) { return nic.uplinks.empty() ? 0 : nic.uplinks.back().gbps; }

}  // namespace

void run_topo(const TopoOptions& options, std::ostream& out) {
  const Machine machine = options.input.empty() ? this_machine() : read_machine_file(options.input);
  TopoView view{options.input, machine.nics(), plan_chosen(machine, options.gpus)};
  if (!machine.gpus().empty()) view.gpus = view.plan.graph.size();
  if (options.format == "text") return write_text(view, out);
  if (options.format == "json") return write_json(view, out);
  if (view.gpus == 0) {
    fail(rfUnsupported, "this machine has no GPU to draw; name another's hwloc file with --input");
  }
  if (options.format == "dot") return write_dot(view, out);
  if (options.format == "svg") return write_svg(view, out);
  fail(rfInvalidArgument, "--format is \"{}\"; use text, json, dot or svg", options.format);
}

const PathWords& words_for(Path path) {
  static constexpr std::array<PathWords, 8> kWords{{
      {'-', "same", "the same GPU"},
      {'X', "partition", "partitions of one GPU"},
      {'F', "fabric", "a fabric link of their own (xGMI or NVLink)"},
      {'N', "fabric_switch", "a switch fabric (NVSwitch)"},
      {'R', "fabric_relay", "the fabric, relayed by other GPUs"},
      {'P', "pcie_switch", "a PCIe switch"},
      {'H', "host_bridge", "through one CPU"},
      {'S', "socket", "across sockets"},
  }};
  return kWords.at(static_cast<size_t>(path));
}

const Device* nearest_nic(const TopoView& view, int gpu) {
  if (view.nics.empty()) return nullptr;
  const Device& from = view.plan.graph.vertex(gpu);
  double fastest = 0;
  for (const Device& nic : view.nics) fastest = std::max(fastest, pcie_gbps(nic));
  return &*std::ranges::min_element(view.nics, {}, [&](const Device& nic) {
    const bool for_management = pcie_gbps(nic) < fastest / 2;
    return std::tuple(for_management, pcie_path(from, nic), nic.numa_node != from.numa_node);
  });
}

int socket_crossings(const LinkGraph& graph, const std::vector<int>& ring) {
  int count = 0;
  for (size_t i = 0; i < ring.size(); ++i) {
    if (graph.link(ring[i], ring[(i + 1) % ring.size()]).path == Path::Socket) ++count;
  }
  return count;
}

std::string printable(std::string_view name) {
  std::string shown(name);
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return shown;
}

}  // namespace rf::cli
