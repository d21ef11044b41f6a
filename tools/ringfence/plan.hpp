// `ringfence plan`: what a call would do on a machine, worked out from the real schedules.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "base/types.hpp"

namespace rf::cli {

struct PlanOptions {
  std::string collective = "all_reduce";
  std::string size = "128M";  ///< of the larger buffer, as in ringfence-bench
  std::string type = "float32";
  std::string algorithm = "auto";
  bool reproducible = false;
  int root = 0;
  std::string input;  ///< an hwloc XML file for every node; empty for this machine
  int nodes = 1;
  int ranks_per_node = 0;       ///< 0 for one on each GPU
  std::vector<int> node_sizes;  ///< instead of those two
  double network_gbps = 12.5;
  double network_latency_us = 10;
  std::string format = "text";
};

/// In a plan, Send stands for each rank sending to the next and receiving from the one before.
inline const char* plan_name(Collective collective) {
  return collective == Collective::Send ? "SendRecv" : rf::name(collective);
}

void run_plan(const PlanOptions& options, std::ostream& out);

}  // namespace rf::cli
