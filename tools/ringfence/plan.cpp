#include "plan.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "plan_report.hpp"
#include "plan_request.hpp"
#include "schedule/picker.hpp"
#include "schedule/traffic.hpp"
#include "topo.hpp"

namespace rf::cli {
namespace {

uint64_t bytes_of(double share, const PlanRequest& request) {
  return static_cast<uint64_t>(std::round(share * static_cast<double>(request.count_bytes)));
}

/// Of the physical channels inside nodes, the one that is busy for longest. Ranks that share memory
/// have none between them, so such a pair counts as a channel of its own.
class ChannelLoads {
 public:
  ChannelLoads(const PlanRequest& request, const Traffic& traffic) {
    auto pair = traffic.pairs.begin();
    for (const Placement::Node& node : request.placement.nodes) {
      const NodePlan& plan = request.node_plans.at(static_cast<int>(node.ranks.size()));
      const std::vector<Conduit>& channels = plan.graph.channels();
      const int first = node.ranks.front();
      std::vector<double> shares(channels.size());
      for (; pair != traffic.pairs.end() && pair->from <= node.ranks.back(); ++pair) {
        if (pair->to < first || pair->to > node.ranks.back()) continue;
        const Link& link =
            plan.graph.link(plan.vertex_of[pair->from - first], plan.vertex_of[pair->to - first]);
        for (const int channel : link.route) shares[channel] += pair->share;
        if (plan.graph.size() == 1) {
          offer({text("rank {} to rank {}", pair->from, pair->to), plan.links.link_gbps},
                pair->share);
        }
      }
      for (size_t i = 0; i < channels.size(); ++i) offer(channels[i], shares[i]);
    }
  }

  Conduit busiest;
  double share = 0;

 private:
  void offer(const Conduit& channel, double its_share) {
    if (its_share > 0 && (share == 0 || its_share / channel.gbps > share / busiest.gbps)) {
      busiest = channel;
      share = its_share;
    }
  }
};

PlanReport work_out(const PlanRequest& request, const Shape& shape) {
  const Placement& placement = request.placement;
  const Speeds speeds(placement);
  const bool scheduled = has_schedule(placement, shape.collective);
  Traffic traffic = scheduled ? count_traffic(placement, shape, wide_ratio(request.type))
                              : count_transfers(placement, shape.collective, shape.root);
  PlanReport report;
  report.shape = shape;
  report.type = request.type;
  report.size = request.size;
  report.ranks = placement.ranks;
  const bool on_rings = shape.algorithm == rfAlgoRing && placement.nodes.size() == 1;
  report.rings = on_rings ? variant_count(placement, shape) : 0;
  report.node_hops = static_cast<int>(traffic.load.node_hops);
  report.network_hops = static_cast<int>(traffic.load.network_hops);
  for (size_t node = 0; node < placement.nodes.size(); ++node) {
    report.nodes.push_back({placement.nodes[node].ranks.size(),
                            bytes_of(traffic.node_sends[node], request),
                            bytes_of(traffic.node_receives[node], request)});
  }
  if (const ChannelLoads loads(request, traffic); loads.share > 0) {
    report.link = {printable(loads.busiest.name), bytes_of(loads.share, request),
                   loads.busiest.gbps};
    // The library knows one speed for all links. Here the real channel takes its place.
    traffic.load.link = loads.share * speeds.link / (loads.busiest.gbps * kBytesPerUsPerGbps);
  }
  report.network_gbps = placement.network_gbps;
  report.network_latency_us = placement.network_latency_us;
  report.modelled_us = modelled_us(speeds, traffic.load, request.count_bytes);
  // Sends and receives move no byte that they needn't.
  const Load at_ranks{.rank = traffic.load.rank, .network = traffic.load.network};
  report.limit_us = scheduled ? limit_us(placement, shape.collective, request.count_bytes)
                              : modelled_us(speeds, at_ranks, request.count_bytes);
  return report;
}

}  // namespace

void run_plan(const PlanOptions& options, std::ostream& out) {
  if (options.format != "text" && options.format != "json") {
    fail(rfInvalidArgument, "--format is \"{}\"; use text or json", options.format);
  }
  const PlanRequest request(options);
  Shape shape = Picker(request.placement, request.forced, options.reproducible)
                    .pick(request.collective, request.count_bytes);
  shape.root = options.root;
  const PlanReport report = work_out(request, shape);
  if (options.format == "json") return write_plan_json(report, out);
  write_plan_text(report, out);
}

}  // namespace rf::cli
