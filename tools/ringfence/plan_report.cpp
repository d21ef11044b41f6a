#include "plan_report.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>

#include "base/text.hpp"
#include "plan.hpp"

namespace rf::cli {
namespace {

constexpr size_t kMostNodesListed = 8;

std::string how_many(size_t count, const char* noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::vector<std::string> network_lines(const PlanReport& report) {
  const auto line = [&](auto node) {
    return text("node {} sends {} bytes and receives {}", node - report.nodes.begin(), node->sent,
                node->received);
  };
  std::vector<std::string> lines;
  if (report.nodes.size() <= kMostNodesListed) {
    for (auto node = report.nodes.begin(); node != report.nodes.end(); ++node) {
      lines.push_back(line(node));
    }
    return lines;
  }
  const auto busier_way = [](const auto& node) { return std::max(node.sent, node.received); };
  return {line(std::ranges::max_element(report.nodes, {}, busier_way)) + ", the most of any node"};
}

}  // namespace

void write_plan_text(const PlanReport& report, std::ostream& out) {
  const auto row = [&](const char* label, const std::string& value) {
    out << text("{:<15}{}\n", label, value);
  };
  const Shape& shape = report.shape;
  std::string call = plan_name(shape.collective);
  if (shape.collective != Collective::Barrier) {
    call += text(" of {} bytes of {}", report.size, rf::name(report.type));
  }
  row("call", has_root(shape.collective) ? text("{}, root {}", call, shape.root) : call);
  row("ranks", text("{} on {}", report.ranks, how_many(report.nodes.size(), "node")));
  row("algorithm", text("{}{}{}", rf::name(shape.algorithm), shape.eager ? ", in one hop" : "",
                        report.rings > 1 ? text(", {} side by side", report.rings) : ""));
  row("longest chain", text("{} inside nodes, {} between them", how_many(report.node_hops, "hop"),
                            report.network_hops));
  if (report.link) {
    row("busiest link", text("{}: {} bytes at {:.1f} GB/s", report.link->name, report.link->bytes,
                             report.link->gbps));
  }
  if (report.nodes.size() > 1) {
    row("network", text("{} GB/s each way for a node, {} us a hop", report.network_gbps,
                        report.network_latency_us));
    for (const std::string& line : network_lines(report)) row("", line);
  }
  row("modelled time", text("{:.1f} us", report.modelled_us));
  if (report.limit_us > 0) {
    row("limit", text("{:.1f} us, {:.0f}% of the modelled time", report.limit_us,
                      100 * report.limit_us / report.modelled_us));
  }
}

void write_plan_json(const PlanReport& report, std::ostream& out) {
  using Json = nlohmann::ordered_json;
  const Shape& shape = report.shape;
  Json link;
  if (report.link) {
    link = {
        {"name", report.link->name}, {"bytes", report.link->bytes}, {"gbps", report.link->gbps}};
  }
  Json nodes = Json::array();
  for (const PlanReport::NodeBytes& node : report.nodes) {
    nodes.push_back(
        {{"ranks", node.ranks}, {"sent_bytes", node.sent}, {"received_bytes", node.received}});
  }
  const Json all{{"collective", plan_name(shape.collective)},
                 {"size", report.size},
                 {"type", rf::name(report.type)},
                 {"root", has_root(shape.collective) ? Json(shape.root) : Json()},
                 {"ranks", report.ranks},
                 {"algorithm", rf::name(shape.algorithm)},
                 {"eager", shape.eager},
                 {"rings", report.rings},
                 {"node_hops", report.node_hops},
                 {"network_hops", report.network_hops},
                 {"busiest_link", link},
                 {"network_gbps", report.network_gbps},
                 {"network_latency_us", report.network_latency_us},
                 {"modelled_us", report.modelled_us},
                 {"limit_us", report.limit_us},
                 {"nodes", nodes}};
  out << all.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace rf::cli
