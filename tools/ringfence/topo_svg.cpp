// Three bands, top to bottom: the machine's links, the rings, the trees.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <set>

#include "base/text.hpp"
#include "svg.hpp"
#include "topo.hpp"
#include "topology/rings.hpp"

namespace rf::cli {
namespace {

constexpr double kMargin = 20;
constexpr double kColumn = 84;  // for each GPU in the band of links
constexpr double kRow = 52;
constexpr double kDisc = 12;
constexpr int kRingsInRow = 4;
constexpr Pen kFabricPen{"#0072b2"};
constexpr Pen kPciePen{"#808080"};
constexpr Pen kSocketPen{"#d55e00", 2.5};

const char* socket_fill(const Device& device) {
  constexpr std::array kFills{"#d6e8f7", "#fbe8c8", "#d5eee3", "#f0dbe8"};
  return kFills.at(device.package % kFills.size());
}

Pen pen_for(const Link& link) {
  if (link.path == Path::Socket) return kSocketPen;
  return link.path >= Path::PcieSwitch ? kPciePen : kFabricPen;
}

/// Each draw_ function takes the top of its band, and returns the top of the next.
class Painter {
 public:
  explicit Painter(const NodePlan& plan)
      : graph_(plan.graph),
        links_(plan.links),
        order_(in_tree_order(graph_)),
        column_(order_.size()) {
    for (int i = 0; i < graph_.size(); ++i) column_[order_[i]] = i;
  }

  Svg paint() {
    svg_.heading({kMargin, 30}, "Links");
    svg_.caption({90, 30}, "xGMI or NVLink", kFabricPen.colour);
    svg_.caption({205, 30}, "by way of PCIe or a CPU", kPciePen.colour);
    svg_.caption({375, 30}, "across sockets", kSocketPen.colour);
    const double below_links = draw_fabric(draw_pcie(64));
    if (graph_.size() > 1) draw_trees(draw_rings(below_links + 40));
    return std::move(svg_);
  }

 private:
  [[nodiscard]] double x_of(int gpu) const { return kMargin + (kColumn * (column_[gpu] + 0.5)); }

  /// Returns the height of the GPUs' row.
  double draw_pcie(double top) {
    // The sockets and switches above a GPU, each of which stands midway over its GPUs.
    const auto chain = [&](int gpu) {
      const Device& device = graph_.vertex(gpu);
      std::vector<std::string> names{text("socket {}", device.package)};
      for (size_t i = 0; i + 1 < device.uplinks.size(); ++i)
        names.push_back(device.uplinks[i].below);
      return names;
    };
    std::map<std::string, std::pair<double, double>> spans;
    double row = top;
    for (const int gpu : order_) {
      for (const std::string& name : chain(gpu)) {
        spans.try_emplace(name, x_of(gpu), 0).first->second.second = x_of(gpu);
      }
      row = std::max(row, top + (kRow * static_cast<double>(chain(gpu).size())));
    }
    std::set<std::string> drawn;
    Point last_socket;
    for (const int gpu : order_) {
      const Device& device = graph_.vertex(gpu);
      Point above{0, top - kRow};
      for (const std::string& name : chain(gpu)) {
        const Point here{(spans[name].first + spans[name].second) / 2, above.y + kRow};
        const bool is_new = drawn.insert(name).second;
        if (is_new && here.y == top) {
          svg_.box(here, 72, socket_fill(device), name);
          if (last_socket.y == top) svg_.line(last_socket, here, kSocketPen);
          last_socket = here;
        } else if (is_new) {
          svg_.box(here, 56, "#f2f2f2", "switch", name);
          svg_.line(above, here, kPciePen);
        }
        above = here;
      }
      svg_.line(above, {x_of(gpu), row - kDisc}, kPciePen);
      svg_.box({x_of(gpu), row}, 64, socket_fill(device), text("GPU {}", gpu),
               text("{} {}", device.pci_address, printable(device.name)));
    }
    return row;
  }

  double draw_fabric(double row) {
    const double edge = row + kDisc;
    double bottom = edge;
    std::set<double> widths;
    double switch_gbps = 0;
    for (int a = 0; a < graph_.size(); ++a) {
      for (int b = 0; b < a; ++b) {
        if (graph_.link(a, b).path == Path::Fabric) widths.insert(graph_.link(a, b).gbps);
      }
      if (graph_.vertex(a).switch_gbps > 0) {
        switch_gbps = graph_.vertex(a).switch_gbps;
        svg_.line({x_of(a), edge}, {x_of(a), row + kRow}, kFabricPen);
      }
    }
    if (switch_gbps > 0) {
      const double width = kColumn * graph_.size();
      svg_.box({kMargin + (width / 2), row + kRow}, width - 20, "#f2f2f2", "switch fabric");
      bottom = row + kRow + kDisc;
      widths.insert(switch_gbps);
    }
    for (int a = 0; a < graph_.size(); ++a) {
      for (int b = 0; b < a; ++b) {
        const Link& link = graph_.link(a, b);
        if (link.path != Path::Fabric) continue;
        const double depth = 4 + (14.0 * std::abs(column_[a] - column_[b]));
        svg_.arc({x_of(a), edge}, {x_of(b), edge}, depth,
                 {kFabricPen.colour, std::min(6.0, 1.2 * link.gbps / *widths.begin())});
        bottom = std::max(bottom, edge + depth);
      }
    }
    if (widths.empty()) return bottom;
    const std::string most = widths.size() > 1 ? text(" to {:.4g}", *widths.rbegin()) : "";
    svg_.caption({kMargin, bottom + 20},
                 text("Fabric links: {:.4g}{} GB/s one way (nominal)", *widths.begin(), most));
    return bottom + 20;
  }

  void draw_gpu(Point centre, int gpu) {
    svg_.disc(centre, kDisc, socket_fill(graph_.vertex(gpu)), std::to_string(gpu));
  }

  double draw_rings(double top) {
    svg_.heading({kMargin, top},
                 text("Rings: {} x {:.4g} GB/s (modelled)", links_.rings.size(), links_.link_gbps));
    const double radius = std::max(62.0, 7.5 * graph_.size());
    const double cell = (2 * radius) + 48;
    double bottom = top;
    for (int r = 0; r < std::ssize(links_.rings); ++r) {
      const int row = r / kRingsInRow;
      const Point centre{kMargin + (cell * (r % kRingsInRow + 0.5)), top + (cell * (row + 0.5))};
      const auto place = [&](int gpu) {
        const double angle = 2 * std::numbers::pi * (column_[gpu] + 0.5) / graph_.size();
        return Point{centre.x + (radius * std::sin(angle)), centre.y - (radius * std::cos(angle))};
      };
      const Ring& ring = links_.rings[r];
      for (size_t i = 0; i < ring.size(); ++i) {
        const int next = ring[(i + 1) % ring.size()];
        svg_.arrow(place(ring[i]), place(next), kDisc, pen_for(graph_.link(ring[i], next)));
        draw_gpu(place(ring[i]), ring[i]);
      }
      bottom = centre.y + (cell / 2);
    }
    return bottom + 20;
  }

  /// Leaves take the next free column from `left` on, and a parent stands midway over its children.
  // NOLINTNEXTLINE(misc-no-recursion)
  Point draw_subtree(const std::vector<int>& parents, int gpu, double y, double& left) {
    std::vector<std::pair<int, Point>> children;
    for (const int child : order_) {
      if (parents[child] == gpu)
        children.emplace_back(child, draw_subtree(parents, child, y + 44, left));
    }
    if (children.empty()) left += 48;
    const Point here{
        children.empty() ? left : (children.front().second.x + children.back().second.x) / 2, y};
    for (const auto& [child, there] : children)
      svg_.line(here, there, pen_for(graph_.link(gpu, child)));
    draw_gpu(here, gpu);
    return here;
  }

  void draw_trees(double top) {
    svg_.heading({kMargin, top}, "Trees");
    if (links_.trees.empty()) {
      svg_.caption({90, top}, "fully linked, so a double binary tree along the first ring");
    }
    double left = 0;
    for (const std::vector<int>& parents : links_.trees) {
      const auto root = static_cast<int>(std::ranges::find(parents, -1) - parents.begin());
      draw_subtree(parents, root, top + 30, left);
      left += 60;
    }
  }

  const LinkGraph& graph_;
  const NodeLinks& links_;
  std::vector<int> order_;
  std::vector<int> column_;
  Svg svg_;
};

}  // namespace

void write_svg(const TopoView& view, std::ostream& out) { Painter(view.plan).paint().write(out); }

}  // namespace rf::cli
