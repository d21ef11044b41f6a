#include "topology/rdma_ports.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "topology/link_graph.hpp"
#include "topology/machine.hpp"

namespace rf {
namespace {

constexpr std::string_view kAdapters = "/sys/class/infiniband";
constexpr int64_t kPortActive = 4;  // the file reads "4: ACTIVE"

std::string port_file(const RdmaPort& port, std::string_view file) {
  return text("{}/{}/ports/{}/{}", kAdapters, port.adapter, port.port, file);
}

/// 0 if it isn't a number.
int port_number(std::string_view digits) {
  int number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

/// The last PCI address on the way to the device: a sub-function lies below its PCI function.
std::string adapter_address(const SystemFiles& system, const std::string& adapter) {
  std::error_code no_device;
  const std::string link = system.locate(text("{}/{}/device", kAdapters, adapter));
  std::string address;
  for (const auto& step : std::filesystem::canonical(link, no_device)) {
    const std::string& name = step.native();
    if (std::ranges::count(name, ':') == 2 &&
        name.find_first_not_of("0123456789abcdef:.") == std::string::npos) {
      address = name;
    }
  }
  return address;
}

/// Takes what lies before the separator, and the separator, off `words`.
std::string_view take_field(std::string_view& words, char separator) {
  const std::string_view field = words.substr(0, words.find(separator));
  words.remove_prefix(std::min(field.size() + 1, words.size()));
  return trimmed(field);
}

bool take_mark(std::string_view& words, char mark) {
  const bool marked = words.starts_with(mark);
  if (marked) words.remove_prefix(1);
  return marked;
}

struct PortPattern {
  std::string_view adapter;
  int port = -1;  ///< -1 for all
};

/// Keeps the ports with the least key.
template <class Key>
void keep_least(std::vector<RdmaPort>& ports, Key key) {
  const auto least = key(*std::ranges::min_element(ports, {}, key));
  std::erase_if(ports, [&](const RdmaPort& port) { return key(port) != least; });
}

std::optional<Device> find_seat(const Machine& machine, const Seat& seat, int place_on_node,
                                bool from_file) {
  if (seat.pci_address.empty()) {
    const auto cpu = machine.cpus().find(seat.cpu);
    return cpu == machine.cpus().end() ? std::nullopt : std::optional(cpu->second);
  }
  const int gpu = machine.find_gpu(seat.pci_address);
  if (gpu >= 0) return machine.gpus()[gpu];
  if (from_file) return machine.gpus()[place_on_node % machine.gpus().size()];  // as plan_node does
  return std::nullopt;
}

void keep_nearest(std::vector<RdmaPort>& ports, const Machine& machine, const Device& from) {
  keep_least(ports, [&](const RdmaPort& port) {
    const auto nic = std::ranges::find(machine.nics(), port.pci_address, &Device::pci_address);
    if (nic == machine.nics().end()) return std::tuple(true, 0, false, false);
    return std::tuple(false, -static_cast<int>(shared_uplinks(from, *nic)),
                      nic->package != from.package, nic->numa_node != from.numa_node);
  });
}

}  // namespace

std::string RdmaPort::name() const { return text("{}:{}", adapter, port); }

bool is_active(const SystemFiles& system, const RdmaPort& port) {
  return system.number(port_file(port, "state")) == kPortActive;
}

std::string port_list(std::span<const RdmaPort> ports) {
  std::string list;
  for (const RdmaPort& port : ports) list += text("{}{}", list.empty() ? "" : ",", port.name());
  return list;
}

std::vector<RdmaPort> active_rdma_ports(const SystemFiles& system) {
  std::vector<RdmaPort> ports;
  for (const std::string& adapter : system.list(kAdapters)) {
    const std::string address = adapter_address(system, adapter);
    for (const std::string& number : system.list(text("{}/{}/ports", kAdapters, adapter))) {
      RdmaPort port{.adapter = adapter, .port = port_number(number), .pci_address = address};
      if (is_active(system, port)) ports.push_back(std::move(port));
    }
  }
  return ports;
}

std::vector<RdmaPort> allowed_rdma_ports(std::vector<RdmaPort> ports, std::string_view hca) {
  hca = trimmed(hca);
  const bool excludes = take_mark(hca, '^');
  const bool exact = take_mark(hca, '=');
  std::vector<PortPattern> patterns;
  while (!hca.empty()) {
    std::string_view item = take_field(hca, ',');
    // People repeat the marks on each item.
    if (excludes) take_mark(item, '^');
    if (exact) take_mark(item, '=');
    const std::string_view adapter = take_field(item, ':');
    const std::string_view port = take_field(item, ':');  // a rail and a plane may follow
    if (!adapter.empty()) patterns.push_back({adapter, port.empty() ? -1 : port_number(port)});
  }
  if (patterns.empty()) return ports;
  std::erase_if(ports, [&](const RdmaPort& port) {
    return excludes == std::ranges::any_of(patterns, [&](const PortPattern& pattern) {
             return (exact ? port.adapter == pattern.adapter
                           : port.adapter.starts_with(pattern.adapter)) &&
                    (pattern.port == -1 || pattern.port == port.port);
           });
  });
  return ports;
}

std::vector<RdmaPort> nearest_rdma_ports(std::vector<RdmaPort> ports, const Seat& seat,
                                         int place_on_node, const std::string& xml_file,
                                         const SystemFiles& system) {
  if (ports.empty()) return ports;
  keep_least(ports, [&](const RdmaPort& port) {
    const std::string layer = system.read(port_file(port, "link_layer"));
    return std::tuple(layer != "InfiniBand", layer != "Ethernet", port.pci_address.empty());
  });
  if (std::ranges::count(ports, ports.front().pci_address, &RdmaPort::pci_address) <
      std::ssize(ports)) {
    const Machine machine = xml_file.empty() ? probe_hwloc() : read_machine_file(xml_file);
    if (const auto from = find_seat(machine, seat, place_on_node, !xml_file.empty())) {
      keep_nearest(ports, machine, *from);
    }
  }
  std::ranges::sort(ports, {},
                    [](const RdmaPort& port) { return std::tie(port.adapter, port.port); });
  if (ports.size() > kMaxRdmaPorts) {
    const auto first = static_cast<ptrdiff_t>(place_on_node * kMaxRdmaPorts % ports.size());
    std::ranges::rotate(ports, ports.begin() + first);
    ports.resize(kMaxRdmaPorts);
  }
  return ports;
}

std::vector<RdmaPort> nearest_rdma_ports(std::vector<RdmaPort> ports, const Seat& seat,
                                         int place_on_node, const std::string& xml_file) {
  return nearest_rdma_ports(std::move(ports), seat, place_on_node, xml_file, SystemFiles());
}

}  // namespace rf
