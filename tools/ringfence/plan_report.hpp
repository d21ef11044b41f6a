// What `ringfence plan` found, and its two formats.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "schedule/schedule.hpp"

namespace rf::cli {

struct PlanReport {
  struct BusiestLink {
    std::string name;
    uint64_t bytes = 0;
    double gbps = 0;
  };
  struct NodeBytes {
    size_t ranks = 0;
    uint64_t sent = 0;  ///< over the network
    uint64_t received = 0;
  };

  Shape shape;
  rfDataType_t type = rfFloat32;
  uint64_t size = 0;
  int ranks = 0;
  int rings = 0;  ///< side by side, on one node
  int node_hops = 0;
  int network_hops = 0;
  std::optional<BusiestLink> link;  ///< inside a node, the one that is busy for longest
  std::vector<NodeBytes> nodes;
  double network_gbps = 0;
  double network_latency_us = 0;
  double modelled_us = 0;
  double limit_us = 0;
};

void write_plan_text(const PlanReport& report, std::ostream& out);
void write_plan_json(const PlanReport& report, std::ostream& out);

}  // namespace rf::cli
