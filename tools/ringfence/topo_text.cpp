#include <algorithm>
#include <ostream>
#include <set>

#include "base/text.hpp"
#include "topo.hpp"

namespace rf::cli {
namespace {

void write_gpus(const TopoView& view, std::ostream& out) {
  out << text("{} GPU{} in {}\n\n", view.gpus, view.gpus == 1 ? "" : "s",
              view.input.empty() ? "this machine" : view.input);
  out << "GPU  PCI address   socket  NUMA  nearest NIC   name\n";
  for (int gpu = 0; gpu < view.gpus; ++gpu) {
    const Device& device = view.plan.graph.vertex(gpu);
    const Device* nic = nearest_nic(view, gpu);
    const std::string nic_name = nic == nullptr      ? "-"
                                 : nic->name.empty() ? nic->pci_address
                                                     : printable(nic->name);
    out << text("{:>3}  {:<12}  {:>6}  {:>4}  {:<12}  {}\n", gpu, device.pci_address,
                device.package, device.numa_node < 0 ? "-" : std::to_string(device.numa_node),
                nic_name, printable(device.name));
  }
}

void write_matrix(const LinkGraph& graph, std::ostream& out) {
  out << "\nLinks, with nominal GB/s one way\n   ";
  for (int to = 0; to < graph.size(); ++to) out << text(" {:>5}", to);
  std::set<Path> shown;
  bool any_through_host = false;
  for (int from = 0; from < graph.size(); ++from) {
    out << text("\n{:>3}", from);
    for (int to = 0; to < graph.size(); ++to) {
      const Link& link = graph.link(from, to);
      std::string cell(1, words_for(link.path).letter);
      if (from != to) {
        cell += text("{:.0f}{}", link.gbps, link.through_host ? "*" : "");
        shown.insert(link.path);
        any_through_host |= link.through_host;
      }
      out << text(" {:>5}", cell);
    }
  }
  out << '\n';
  for (const Path path : shown) {
    out << text("  {}: {}\n", words_for(path).letter, words_for(path).meaning);
  }
  if (any_through_host) out << "  *: no peer access, so by way of host memory\n";
}

/// As "0(1(3) 2)".
std::string nested(const std::vector<int>& parents, int seat) {  // NOLINT(misc-no-recursion)
  std::string children;
  for (int child = 0; child < std::ssize(parents); ++child) {
    if (parents[child] == seat) children += (children.empty() ? "" : " ") + nested(parents, child);
  }
  if (seat < 0) return children;
  return children.empty() ? std::to_string(seat) : text("{}({})", seat, children);
}

void write_plan(const NodePlan& plan, std::ostream& out) {
  const NodeLinks& links = plan.links;
  out << text("\nRings: {} x {:.4g} GB/s (modelled)\n", links.rings.size(), links.link_gbps);
  for (const std::vector<int>& ring : links.rings) {
    out << ' ';
    for (const int gpu : ring) out << ' ' << gpu;
    const int crossings = socket_crossings(plan.graph, ring);
    out << (crossings == 0 ? "\n" : text("   crosses sockets {} times\n", crossings));
  }
  if (links.trees.empty()) {
    out << "\nTrees: fully linked, so a double binary tree along the first ring\n";
    return;
  }
  out << "\nTrees, as parent(children)\n";
  for (const std::vector<int>& tree : links.trees) out << "  " << nested(tree, -1) << '\n';
}

}  // namespace

void write_text(const TopoView& view, std::ostream& out) {
  if (view.gpus == 0) {
    out << "No GPU in this machine: ranks run on CPUs and are fully linked by shared memory.\n"
           "`ringfence doctor` says why, and --input reads another machine's hwloc file.\n";
    return;
  }
  write_gpus(view, out);
  if (view.gpus == 1) {
    out << "\nOne GPU has no links: ranks that share it are fully linked by its memory.\n";
    return;
  }
  write_matrix(view.plan.graph, out);
  write_plan(view.plan, out);
}

}  // namespace rf::cli
