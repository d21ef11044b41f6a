// CSV and JSON, for programs. A row has the same fields in both, and what doesn't apply is empty.
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "report.hpp"

namespace rf::bench {
namespace {

using Json = nlohmann::ordered_json;

/// More digits than these would be noise.
double rounded(double value) { return std::strtod(text("{:.6g}", value).c_str(), nullptr); }

template <class T>
Json if_so(bool applies, const T& value) {
  return applies ? Json(value) : Json();
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// Paths and variables need not be UTF-8.
std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void add_score(Json& fields, const std::string& prefix, const Score* score) {
  const Score shown = score != nullptr ? *score : Score{};
  fields[prefix + "time_us"] = if_so(score != nullptr, rounded(shown.seconds.median * 1e6));
  fields[prefix + "min_us"] = if_so(score != nullptr, rounded(shown.seconds.least * 1e6));
  fields[prefix + "max_us"] = if_so(score != nullptr, rounded(shown.seconds.most * 1e6));
  fields[prefix + "wrong"] = or_null(shown.wrong);
}

Json fields_of(const Row& row) {
  const Case& what = row.shape.what;
  Json fields;
  fields["collective"] = what.name();
  fields["type"] = if_so(what.operation != Operation::Barrier, name(what.type));
  fields["op"] = if_so(what.reduces(), name(what.op));
  fields["root"] = if_so(what.has_root(), what.root);
  fields["place"] = what.in_place ? "in" : "out";
  fields["ranks"] = row.shape.ranks;
  fields["size"] = row.shape.bytes();
  fields["count"] = row.shape.count;
  fields["asked_algorithm"] = name(row.asked);
  fields["algorithm"] = row.picked ? Json(name(*row.picked)) : Json();
  fields["calls"] = row.measurement.calls;
  add_score(fields, "", &row.ours());
  fields["algbw"] = rounded(row.algorithm_bandwidth());
  fields["busbw"] = rounded(row.bus_bandwidth());
  fields["floor_us"] = row.floor_seconds ? Json(rounded(*row.floor_seconds * 1e6)) : Json();
  add_score(fields, "peer_", row.peer());
  fields["ratio"] = row.peer() != nullptr ? Json(rounded(row.ratio())) : Json();
  if (what.kind != nullptr) {
    fields["kind"] = what.kind;
    fields["group"] = row.shape.calls().size();
  }
  return fields;
}

/// No cell holds a user's text, so none needs quotes.
std::string csv_line(const Row& row, bool headings) {
  const Json fields = fields_of(row);
  std::string line;
  for (const auto& field : fields.items()) {
    const Json& value = field.value();
    if (headings) {
      line += field.key();
    } else if (!value.is_null()) {
      line += value.is_string() ? value.get<std::string>() : dump(value);
    }
    line += ',';
  }
  line.back() = '\n';
  return line;
}

Json creation_of(const Header& header, size_t who) {
  if (who >= header.creation.size()) return {};
  const CreationCost& cost = header.creation[who];
  Json fields;
  fields["time_us"] = rounded(cost.seconds.median * 1e6);
  fields["min_us"] = rounded(cost.seconds.least * 1e6);
  fields["max_us"] = rounded(cost.seconds.most * 1e6);
  fields["first_call_us"] = rounded(cost.first_call_seconds.median * 1e6);
  fields["device_bytes"] = or_null(cost.device_bytes);
  return fields;
}

}  // namespace

std::string headings_as_csv(const Row& row) { return csv_line(row, true); }

std::string row_as_csv(const Row& row) { return csv_line(row, false); }

std::string header_as_json(const Options& options, const Header& header) {
  Json fields;
  fields["library"] = header.libraries.front();
  fields["peer"] = if_so(header.libraries.size() > 1, header.libraries.back());
  fields["backend"] = header.on_gpu ? "gpu" : "host";
  fields["ranks"] = header.info.ranks;
  fields["processes"] = header.processes;
  fields["nodes"] = header.info.nodes;
  for (const Site& site : header.sites) {
    Json device;
    device["host"] = site.host;
    device["name"] = site.name;
    device["pci_address"] = if_so(header.on_gpu, site.pci_address);
    device["ranks"] = site.ranks;
    fields["devices"].push_back(device);
  }
  fields["blocks"] = if_so(header.on_gpu, header.info.blocks);
  fields["peer_blocks"] = or_null(header.peer_blocks);
  fields["environment"] = Json::object();
  for (const auto& [key, value] : header.environment) fields["environment"][key] = value;
  fields["registration"] = static_cast<int>(options.registration);
  fields["graph_replays"] = options.replays;
  if (options.suite) fields["suite"] = *options.suite;
  fields["repeats"] = options.repeats;
  fields["copy_bw"] = header.copy_rate ? Json(rounded(*header.copy_rate * 1e-9)) : Json();
  fields["creation"] = creation_of(header, 0);
  fields["peer_creation"] = creation_of(header, 1);
  std::string opening = dump(fields);
  opening.back() = ',';
  return opening + "\n\"rows\":[";
}

std::string row_as_json(const Row& row) { return dump(fields_of(row)); }

std::string totals_as_json(const Totals& totals, const std::string& error) {
  Json fields;
  fields["ratios"] = Json::array();
  for (const Ratios& ratios : totals.ratios) {
    Json entry;
    entry["series"] = ratios.series;
    entry["geometric_mean"] = rounded(ratios.geometric_mean());
    entry["worst"] = rounded(ratios.worst);
    entry["worst_size"] = ratios.worst_bytes;
    fields["ratios"].push_back(entry);
  }
  fields["wrong"] = totals.wrong.empty() ? Json() : Json(totals.wrong.front());
  fields["peer_wrong"] = totals.wrong.size() > 1 ? Json(totals.wrong.back()) : Json();
  fields["error"] = if_so(!error.empty(), error);
  return "\n],\n" + dump(fields).substr(1) + "\n";
}

}  // namespace rf::bench
