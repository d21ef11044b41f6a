// The JSON of `topo` and `doctor`, together so that the library's header is compiled once.
// Keys are for ever: add to them, and never rename one.
#include <sys/utsname.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <ostream>

#include "base/text.hpp"
#include "doctor.hpp"
#include "topo.hpp"

namespace rf::cli {
namespace {

using Json = nlohmann::ordered_json;

void print(const Json& json, std::ostream& out) {
  // Paths and the environment need not be UTF-8.
  out << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

double rounded(double value) { return std::round(value * 1000) / 1000; }

Json unless_empty(const std::string& value) { return value.empty() ? Json() : Json(value); }
Json unless_negative(int value) { return value < 0 ? Json() : Json(value); }

Json describe(const Device& device) {
  Json switches = Json::array();
  for (size_t i = 0; i + 1 < device.uplinks.size(); ++i)
    switches.push_back(device.uplinks[i].below);
  return {{"pci_address", device.pci_address},
          {"name", device.name},
          {"socket", unless_negative(device.package)},
          {"numa_node", unless_negative(device.numa_node)},
          {"pcie_switches", switches}};
}

Json describe_links(const TopoView& view) {
  Json links = Json::array();
  for (int from = 0; from < view.gpus; ++from) {
    for (int to = from + 1; to < view.gpus; ++to) {
      const Link& link = view.plan.graph.link(from, to);
      links.push_back({{"gpus", {from, to}},
                       {"path", words_for(link.path).key},
                       {"peer_access", !link.through_host},
                       {"gbps", rounded(link.gbps)}});
    }
  }
  return links;
}

Json describe(const Runtime& runtime) {
  Json gpus = Json::array();
  for (const Runtime::Gpu& seen : runtime.gpus) {
    gpus.push_back({{"name", seen.info.name},
                    {"arch", seen.info.arch},
                    {"pci_address", seen.info.pci_address},
                    {"memory_bytes", seen.info.memory_bytes},
                    {"processors", seen.info.processors},
                    {"wave_size", seen.info.wave_size},
                    {"has_code", seen.info.has_code},
                    {"large_bar", seen.info.large_bar}});
  }
  return {{"name", runtime.name},
          {"version", unless_empty(runtime.version)},
          {"driver_version", unless_empty(runtime.driver_version)},
          {"built_targets", runtime.targets},
          {"gpus", gpus}};
}

Json describe(const Finding& finding) {
  Json json{{"check", finding.check},
            {"status", name(finding.status)},
            {"summary", finding.summary},
            {"remedy", unless_empty(finding.remedy)}};
  if (finding.bandwidth) {
    json["measured_gbps"] = rounded(finding.bandwidth->measured_gbps);
    json["expected_gbps"] = rounded(finding.bandwidth->expected_gbps);
  }
  return json;
}

}  // namespace

void write_json(const TopoView& view, std::ostream& out) {
  Json gpus = Json::array();
  for (int gpu = 0; gpu < view.gpus; ++gpu) {
    const Device* nic = nearest_nic(view, gpu);
    gpus.push_back(describe(view.plan.graph.vertex(gpu)));
    gpus.back()["nearest_nic"] = unless_empty(nic == nullptr ? "" : nic->pci_address);
  }
  Json nics = Json::array();
  for (const Device& nic : view.nics) nics.push_back(describe(nic));
  const NodeLinks& links = view.plan.links;
  print({{"input", unless_empty(view.input)},
         {"gpus", gpus},
         {"nics", nics},
         {"links", describe_links(view)},
         {"fully_linked", links.fully_linked},
         {"rings", view.gpus > 0 ? Json(links.rings) : Json::array()},
         {"gbps_per_ring", view.gpus > 1 ? Json(rounded(links.link_gbps)) : Json()},
         {"trees", links.trees}},
        out);
}

void write_json(const Report& report, std::ostream& out) {
  Json settings = Json::array();
  for (const Variable& variable : variables()) {
    settings.push_back({{"name", variable.name},
                        {"alias", variable.alias == nullptr ? Json() : Json(variable.alias)},
                        {"value", unless_empty(environment(variable.spelling()))},
                        {"default", variable.fallback},
                        {"values", variable.values},
                        {"meaning", variable.meaning}});
  }
  Json findings = Json::array();
  for (const Finding& finding : report.findings) findings.push_back(describe(finding));
  utsname system{};
  ::uname(&system);
  print({{"version", text("{}.{}.{}", RF_MAJOR, RF_MINOR, RF_PATCH)},
         {"passed", report.passed},
         {"kernel", text("{} {} {}", system.sysname, system.release, system.machine)},
         {"runtime", describe(report.runtime)},
         {"settings", settings},
         {"findings", findings}},
        out);
}

}  // namespace rf::cli
