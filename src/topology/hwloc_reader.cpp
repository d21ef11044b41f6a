// The only code that calls hwloc.
#include <hwloc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "base/error.hpp"
#include "base/log.hpp"
#include "topology/machine.hpp"
#include "topology/xml_file.hpp"

namespace rf {
namespace {

constexpr size_t kMaxFileGpus = 256;
constexpr size_t kMaxMatrices = 32;

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Topology make_topology() {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) fail_errno("hwloc_topology_init");
  hwloc_topology_set_io_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_cache_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
  // A GPU may hang on a socket whose CPUs this process isn't allowed.
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  return {raw, hwloc_topology_destroy};
}

std::string address_of(const hwloc_obj* object) {
  const auto& pci =
      object->type == HWLOC_OBJ_BRIDGE ? object->attr->bridge.upstream.pci : object->attr->pcidev;
  return text("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func);
}

/// By vendor and class, since most builds of hwloc have no plug-in for the GPU runtimes.
bool is_gpu(const hwloc_obj* object) {
  if (object == nullptr || object->type != HWLOC_OBJ_PCI_DEVICE) return false;
  const auto& pci = object->attr->pcidev;
  return is_gpu_model(pci.vendor_id, pci.device_id, pci.class_id);
}

bool is_nic(const hwloc_obj* object) {
  const unsigned kind = object->attr->pcidev.class_id;
  return kind >> 8 == 0x02 || kind == 0x0c06;
}

std::string gpu_name(hwloc_obj* object) {
  for (hwloc_obj* child = object->io_first_child; child != nullptr; child = child->next_sibling) {
    if (const char* model = hwloc_obj_get_info_by_name(child, "GPUModel")) return model;
  }
  if (const char* model = hwloc_obj_get_info_by_name(object, "PCIDevice")) return model;
  const auto& pci = object->attr->pcidev;
  return text("{} device {:04x}", pci.vendor_id == kAmdVendor ? "AMD" : "NVIDIA", pci.device_id);
}

/// The RDMA device if there is one, else the interface.
std::string nic_name(const hwloc_obj* object) {
  std::string name;
  for (hwloc_obj* child = object->io_first_child; child != nullptr; child = child->next_sibling) {
    if (child->type != HWLOC_OBJ_OS_DEVICE || child->name == nullptr) continue;
    if (name.empty() || child->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS) name = child->name;
  }
  return name;
}

/// A figure from a file is kept only if a link could have it.
double plausible(double gbps) { return gbps >= 0.01 && gbps <= 1e5 ? gbps : 0; }

std::vector<Uplink> uplinks_of(const hwloc_obj* device) {
  std::vector<const hwloc_obj*> bridges;
  for (const hwloc_obj* up = device->parent; up->type == HWLOC_OBJ_BRIDGE; up = up->parent) {
    if (up->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI) bridges.push_back(up);
  }
  std::ranges::reverse(bridges);
  // Below a root port, each switch shows as two bridges, and only the upper one ends a link.
  std::vector<Uplink> uplinks;
  for (size_t i = 1; i < bridges.size(); i += 2) {
    uplinks.push_back(
        {address_of(bridges[i]), plausible(bridges[i]->attr->bridge.upstream.pci.linkspeed)});
  }
  uplinks.push_back({address_of(device), plausible(device->attr->pcidev.linkspeed)});
  return uplinks;
}

/// A device with the package and NUMA node of an object that has CPUs.
Device beside(hwloc_topology_t topology, const hwloc_obj* near) {
  Device device;
  hwloc_obj* package = nullptr;
  while ((package = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PACKAGE, package)) != nullptr) {
    if (hwloc_bitmap_iszero(near->cpuset) == 0 &&
        hwloc_bitmap_isincluded(near->cpuset, package->cpuset) != 0) {
      device.package = static_cast<int>(package->logical_index);
      device.numa_node = hwloc_bitmap_first(near->nodeset);
    }
  }
  return device;
}

Device locate(hwloc_topology_t topology, hwloc_obj* object) {
  Device device = beside(topology, hwloc_get_non_io_ancestor_obj(topology, object));
  device.pci_address = address_of(object);
  device.uplinks = uplinks_of(object);
  return device;
}

/// A matrix names a GPU by one of its OS devices, such as nvml0.
const hwloc_obj* pci_device(const hwloc_obj* object) {
  return object != nullptr && object->type == HWLOC_OBJ_OS_DEVICE ? object->parent : object;
}

/// Calls visit(gpu's address, other object, value) for each non-zero entry in a GPU's row.
template <class Visit>
void each_entry(hwloc_topology_t topology, std::string_view matrix_name, Visit visit) {
  std::array<hwloc_distances_s*, kMaxMatrices> found{};
  unsigned count = found.size();
  if (hwloc_distances_get(topology, &count, found.data(), 0, 0) != 0) return;
  const auto release = [&](hwloc_distances_s* matrix) {
    hwloc_distances_release(topology, matrix);
  };
  std::vector<std::unique_ptr<hwloc_distances_s, decltype(release)>> matrices;
  for (size_t i = 0; i < std::min<size_t>(count, found.size()); ++i) {
    matrices.emplace_back(found[i], release);
  }
  for (const auto& matrix : matrices) {
    const char* name = hwloc_distances_get_name(topology, matrix.get());
    if (name == nullptr || name != matrix_name) continue;
    const size_t size = matrix->nbobjs;
    for (size_t i = 0; i < size * size; ++i) {
      const hwloc_obj* from = pci_device(matrix->objs[i / size]);
      const hwloc_obj* to = pci_device(matrix->objs[i % size]);
      if (is_gpu(from) && to != nullptr && to != from && matrix->values[i] != 0) {
        visit(address_of(from), to, matrix->values[i]);
      }
    }
  }
}

void add_fabric(hwloc_topology_t topology, Machine& machine) {
  const auto add_link = [&](const std::string& from, const hwloc_obj* to, uint64_t megabytes) {
    const double gbps = plausible(static_cast<double>(megabytes) / 1000);
    if (is_gpu(to)) {
      machine.set_pairing(from, address_of(to), {.fabric_hops = 1, .fabric_gbps = gbps});
    } else if (to->type == HWLOC_OBJ_PCI_DEVICE) {
      machine.gpu(from).switch_gbps += gbps;
    } else if (to->type == HWLOC_OBJ_PACKAGE) {
      machine.gpu(from).uplinks = {{from, gbps}};  // on POWER, NVLink takes the place of PCIe
    }
  };
  each_entry(topology, "NVLinkBandwidth", add_link);
  each_entry(topology, "XGMIBandwidth", add_link);
  each_entry(topology, "XGMIHops",
             [&](const std::string& from, const hwloc_obj* to, uint64_t hops) {
               if (!is_gpu(to)) return;
               Pairing pairing = machine.pairing(from, address_of(to));
               pairing.fabric_hops = static_cast<int>(std::min<uint64_t>(hops, 8));
               machine.set_pairing(from, address_of(to), pairing);
             });
}

/// Without its NVML plug-in, hwloc has no NVLink matrix, but the switches still show on the bus.
void infer_switch_fabric(hwloc_topology_t topology, Machine& machine) {
  if (std::ranges::any_of(machine.gpus(), [](const Device& gpu) { return gpu.switch_gbps > 0; })) {
    return;
  }
  double gbps = 0;
  std::vector<std::string> members;
  hwloc_obj* object = nullptr;
  while ((object = hwloc_get_next_pcidev(topology, object)) != nullptr) {
    const auto& pci = object->attr->pcidev;
    if (pci.vendor_id != kNvidiaVendor) continue;
    if (pci.class_id == 0x0302) members.push_back(address_of(object));  // not a display's card
    if (pci.device_id == 0x1ac2) gbps = 150;                            // the switch for V100
    if (pci.device_id == 0x1af1) gbps = 300;                            // for A100
    if (pci.device_id == 0x22a3) gbps = 450;                            // for H100
  }
  for (const std::string& address : members) machine.gpu(address).switch_gbps = gbps;
}

Machine describe(hwloc_topology_t topology) {
  Machine machine;
  hwloc_obj* object = nullptr;
  while ((object = hwloc_get_next_pcidev(topology, object)) != nullptr) {
    if (!is_gpu(object) && !is_nic(object)) continue;
    Device device = locate(topology, object);
    if (is_gpu(object)) {
      device.name = gpu_name(object);
      machine.gpu(address_of(object)) = std::move(device);
    } else {
      device.name = nic_name(object);
      machine.add_nic(std::move(device));
    }
  }
  while ((object = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, object)) != nullptr) {
    machine.add_cpu(static_cast<int>(object->os_index), beside(topology, object));
  }
  add_fabric(topology, machine);
  infer_switch_fabric(topology, machine);
  return machine;
}

}  // namespace

Machine read_machine_file(const std::string& path) {
  const std::string xml = read_topology_xml(path);
  const Topology topology = make_topology();
  const int bytes = static_cast<int>(xml.size()) + 1;
  if (hwloc_topology_set_xmlbuffer(topology.get(), xml.c_str(), bytes) != 0 ||
      hwloc_topology_load(topology.get()) != 0) {
    refuse_file(path, why_refused(xml));
  }
  Machine machine = describe(topology.get());
  if (machine.gpus().empty()) {
    refuse_file(path,
                hwloc_get_next_pcidev(topology.get(), nullptr) == nullptr
                    ? "has no GPU, nor any PCI device; export it with `lstopo --whole-io`"
                    : "has no GPU from AMD or NVIDIA; export it on the machine that has them");
  }
  if (machine.gpus().size() > kMaxFileGpus) {
    refuse_file(path, text("has {} GPUs; the limit is {}", machine.gpus().size(), kMaxFileGpus));
  }
  return machine;
}

Machine probe_hwloc() {
  const Topology topology = make_topology();
  // These would connect to X servers, start other runtimes, or move this thread from CPU to CPU.
  // "pci" only adds names to what Linux reports, and leaks its table of them at each load.
  for (const char* component : {"gl", "opencl", "cuda", "levelzero", "x86", "pci"}) {
    hwloc_topology_set_components(topology.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                  component);
  }
  if (hwloc_topology_load(topology.get()) != 0) {
    log(rfLogWarn,
        "hwloc cannot read this machine, so rings may cross sockets more than they must");
    return {};
  }
  return describe(topology.get());
}

}  // namespace rf
