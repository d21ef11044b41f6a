#include "plan_request.hpp"

#include <cctype>
#include <charconv>
#include <numeric>
#include <string_view>

#include "base/error.hpp"
#include "schedule/cost.hpp"

namespace rf::cli {
namespace {

std::string without_case_or_dashes(std::string_view word) {
  std::string plain;
  for (const unsigned char c : word) {
    if (c != '_' && c != '-') plain += static_cast<char>(std::tolower(c));
  }
  return plain;
}

/// The value, from 0 to `last`, that has this name.
template <class Enum>
Enum named(const char* flag, const std::string& word, Enum last,
           const char* (*name_of)(Enum) = rf::name) {
  std::string choices;
  for (int index = 0; index <= static_cast<int>(last); ++index) {
    const auto value = static_cast<Enum>(index);
    if (without_case_or_dashes(word) == without_case_or_dashes(name_of(value))) return value;
    if (index > 0) choices += value == last ? " or " : ", ";
    choices += name_of(value);
  }
  fail(rfInvalidArgument, "{} is \"{}\"; use {}", flag, word, choices);
}

uint64_t parse_plan_size(const std::string& word) {
  uint64_t number = 0;
  const char* const end = word.data() + word.size();
  const auto [rest, error] = std::from_chars(word.data(), end, number);
  std::string unit(rest, end);
  for (char& c : unit) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  unsigned shift = 0;
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    const bool known =
        unit == prefix || unit == prefix + "B" || (shift > 0 && unit == prefix + "IB");
    if (known && error == std::errc{} && number <= kMaxBufferBytes >> shift) return number << shift;
    shift += 10;
  }
  fail(rfInvalidArgument, "--size is \"{}\"; use whole bytes up to {}T, such as 4096, 64K or 1G",
       word, kMaxBufferBytes >> 40U);
}

template <class Number>
void require_within(const char* what, Number value, Number least, Number most) {
  const bool fits = value >= least && value <= most;  // which NaN doesn't
  if (!fits) fail(rfInvalidArgument, "{} is {}; use {} to {}", what, value, least, most);
}

std::vector<int> sizes_of_nodes(const PlanOptions& options, const Machine& machine) {
  std::vector<int> sizes = options.node_sizes;
  if (sizes.empty()) {
    require_within("--nodes", options.nodes, 1, kMostPlannedRanks);
    require_within("--ranks-per-node", options.ranks_per_node, 0, kMaxNodeRanks);
    const int gpus = std::max(1, static_cast<int>(machine.gpus().size()));
    sizes.assign(options.nodes, options.ranks_per_node == 0 ? gpus : options.ranks_per_node);
  } else if (options.nodes != 1 || options.ranks_per_node != 0) {
    fail(rfInvalidArgument,
         "--node-sizes replaces --nodes and --ranks-per-node; use one or the other");
  }
  for (const int size : sizes)
    require_within("the number of ranks on a node", size, 1, kMaxNodeRanks);
  require_within<int64_t>("the number of ranks",
                          std::reduce(sizes.begin(), sizes.end(), int64_t{0}), 1,
                          kMostPlannedRanks);
  return sizes;
}

}  // namespace

PlanRequest::PlanRequest(const PlanOptions& options)
    : collective(named("--collective", options.collective, Collective::Send, plan_name)),
      type(named("--type", options.type, static_cast<rfDataType_t>(kDataTypes - 1))),
      forced(named("--algorithm", options.algorithm, rfAlgoDirect)) {
  const uint64_t asked = parse_plan_size(options.size);
  require_within("--network-gbytes-per-s", options.network_gbps, 1e-3, 1e6);
  require_within("--network-latency-us", options.network_latency_us, 1e-3, 1e6);
  placement.network_gbps = options.network_gbps;
  placement.network_latency_us = options.network_latency_us;

  const Machine machine = options.input.empty() ? this_machine() : read_machine_file(options.input);
  for (const int ranks : sizes_of_nodes(options, machine)) {
    if (!node_plans.contains(ranks)) node_plans.emplace(ranks, plan_machine(machine, ranks));
    placement.nodes.push_back({std::vector<int>(ranks), node_plans.at(ranks).links});
    for (int& rank : placement.nodes.back().ranks) rank = placement.ranks++;
  }
  require_within("--root", options.root, 0, placement.ranks - 1);

  const bool count_is_whole = cuts_one_buffer(collective) || collective == Collective::Send;
  const uint64_t parts = count_is_whole ? 1 : placement.ranks;
  if (collective != Collective::Barrier)
    count_bytes = asked / parts / size_of(type) * size_of(type);
  size = count_bytes * parts;
}

}  // namespace rf::cli
