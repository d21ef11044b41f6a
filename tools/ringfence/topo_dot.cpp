#include <ostream>
#include <set>

#include "base/text.hpp"
#include "topo.hpp"

namespace rf::cli {
namespace {

std::string escape_dot(std::string_view name) {
  std::string escaped;
  for (const char c : printable(name)) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
    if (c == '&') escaped += "amp;";  // Graphviz expands entities in labels
  }
  return escaped;
}

/// The way from a socket down to the device, less the lines in `written`.
void write_uplinks(const Device& device, std::set<std::string>& written, std::ostream& out) {
  const auto once = [&](const std::string& line) {
    if (written.insert(line).second) out << line;
  };
  std::string above = device.package < 0 ? "socket 0" : text("socket {}", device.package);
  once(text("    \"{}\" [style=filled];\n", above));
  for (const Uplink& uplink : device.uplinks) {
    if (&uplink != &device.uplinks.back()) {
      once(text("    \"{}\" [label=\"PCIe switch\", shape=ellipse];\n", uplink.below));
    }
    once(text("    \"{}\" -> \"{}\" [dir=none, color=gray50, label=\"{}\"];\n", above, uplink.below,
              uplink.gbps > 0 ? text(" {:.3g}", uplink.gbps) : ""));
    above = uplink.below;
  }
}

void write_links(const TopoView& view, std::ostream& out) {
  const LinkGraph& graph = view.plan.graph;
  out << "  subgraph cluster_links {\n    label=\"Links, with nominal GB/s one way\";\n";
  std::set<std::string> written;
  for (int gpu = 0; gpu < graph.size(); ++gpu) {
    const Device& device = graph.vertex(gpu);
    out << text("    \"{0}\" [label=\"GPU {1}\\n{0}\\n{2}\"];\n", device.pci_address, gpu,
                escape_dot(device.name));
    write_uplinks(device, written, out);
    if (device.switch_gbps > 0) {
      out << text("    \"{}\" -> \"switch fabric\" [dir=none, color=blue, label=\" {:.4g}\"];\n",
                  device.pci_address, device.switch_gbps);
    }
    for (int peer = 0; peer < gpu; ++peer) {
      if (graph.link(peer, gpu).path != Path::Fabric) continue;
      out << text(
          "    \"{}\" -> \"{}\" [dir=none, color=blue, constraint=false, label=\"{:.4g}\"];\n",
          graph.vertex(peer).pci_address, device.pci_address, graph.link(peer, gpu).gbps);
    }
  }
  std::set<int> sockets;
  for (int gpu = 0; gpu < graph.size(); ++gpu) sockets.insert(graph.vertex(gpu).package);
  for (auto next = std::next(sockets.begin()); next != sockets.end(); ++next) {
    out << text("    {{rank=same; \"socket {}\" -> \"socket {}\" [dir=none, color=red]}}\n",
                *std::prev(next), *next);
  }
  for (const Device& nic : view.nics) {
    out << text("    \"{0}\" [label=\"NIC {1}\\n{0}\", style=dashed];\n", nic.pci_address,
                escape_dot(nic.name));
    write_uplinks(nic, written, out);
  }
  out << "  }\n";
}

/// A ring or a tree, in a box of its own. `before` is the start of the arrow to each GPU, or -1.
void write_arrows(const LinkGraph& graph, const std::string& kind, size_t number,
                  const std::vector<int>& before, std::ostream& out) {
  const std::string id = text("{}{}", kind, number);
  out << text("  subgraph cluster_{} {{\n    label=\"{} {}\";\n", id, kind, number);
  for (int gpu = 0; gpu < graph.size(); ++gpu) {
    out << text("    {0}_{1} [label={1}, shape=circle];\n", id, gpu);
    if (before[gpu] < 0 || before[gpu] == gpu) continue;
    out << text("    {0}_{1} -> {0}_{2}{3};\n", id, before[gpu], gpu,
                graph.link(before[gpu], gpu).path == Path::Socket ? " [color=red]" : "");
  }
  out << "  }\n";
}

}  // namespace

void write_dot(const TopoView& view, std::ostream& out) {
  out << "digraph topology {\n  graph [fontname=sans];\n  node [shape=box, fontname=sans];\n"
         "  edge [fontname=sans];\n";
  write_links(view, out);
  const NodeLinks& links = view.plan.links;
  for (size_t r = 0; r < links.rings.size(); ++r) {
    const std::vector<int>& ring = links.rings[r];
    std::vector<int> before(ring.size());
    for (size_t i = 0; i < ring.size(); ++i) before[ring[(i + 1) % ring.size()]] = ring[i];
    write_arrows(view.plan.graph, "ring", r, before, out);
  }
  for (size_t t = 0; t < links.trees.size(); ++t) {
    write_arrows(view.plan.graph, "tree", t, links.trees[t], out);
  }
  out << "}\n";
}

}  // namespace rf::cli
