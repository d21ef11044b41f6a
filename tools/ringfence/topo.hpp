// `ringfence topo`: a machine's links, and the rings and trees through them.
#pragma once

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "topology/node_plan.hpp"

namespace rf::cli {

struct TopoOptions {
  std::string input;      ///< an hwloc XML file; empty for this machine
  std::vector<int> gpus;  ///< empty for all
  std::string format = "text";
};

void run_topo(const TopoOptions& options, std::ostream& out);

/// A plan with one rank on each GPU, so that seats and vertices are the same.
struct TopoView {
  std::string input;
  std::vector<Device> nics;
  NodePlan plan;
  int gpus = 0;  ///< 0 on a machine that has none, whose plan is for one CPU rank
};

void write_text(const TopoView& view, std::ostream& out);
void write_json(const TopoView& view, std::ostream& out);
void write_dot(const TopoView& view, std::ostream& out);
void write_svg(const TopoView& view, std::ostream& out);

struct PathWords {
  char letter;
  const char* key;  ///< in JSON
  const char* meaning;
};
const PathWords& words_for(Path path);

/// Of the fast NICs, the one nearest to the GPU. Null if there is none.
const Device* nearest_nic(const TopoView& view, int gpu);

int socket_crossings(const LinkGraph& graph, const std::vector<int>& ring);

/// With '?' for each byte that isn't printable ASCII. Device names may come from any file.
std::string printable(std::string_view name);

}  // namespace rf::cli
