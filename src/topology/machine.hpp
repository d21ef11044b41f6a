// What is known of a machine's GPUs and NICs, and where that knowledge comes from.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "topology/system_files.hpp"

namespace rf {

inline constexpr unsigned kAmdVendor = 0x1002;
inline constexpr unsigned kNvidiaVendor = 0x10de;

/// Whether a PCI device is a GPU of AMD or NVIDIA. `pci_class` is the class and subclass.
bool is_gpu_model(unsigned vendor, unsigned device, unsigned pci_class);

/// A link on the way from a device to its CPU.
struct Uplink {
  std::string below;  ///< the PCI address of the switch or device at its lower end
  double gbps = 0;    ///< GB/s one way; 0 if unknown
};

struct Device {
  std::string pci_address;
  std::string name;
  int package = -1;  ///< -1 if unknown, here and in `numa_node`
  int numa_node = -1;
  std::vector<Uplink> uplinks;  ///< from the CPU down; all but the last end at a PCIe switch
  double switch_gbps = 0;       ///< into a switch fabric (NVSwitch); 0 if it is on none
  std::string whole;  ///< of a partition, the address of the GPU that it is a part of; else empty

  /// Partitions of one GPU have the same, and share its links.
  [[nodiscard]] const std::string& card() const { return whole.empty() ? pci_address : whole; }
};

/// What joins two GPUs, beside the PCIe tree.
struct Pairing {
  int fabric_hops = 0;     ///< over xGMI or NVLink; 1 is a link of their own, 0 is none
  double fabric_gbps = 0;  ///< of a link of their own; 0 if unknown
  bool peer_access = true;
};

class Machine {
 public:
  [[nodiscard]] const std::vector<Device>& gpus() const { return gpus_; }  ///< by PCI address
  [[nodiscard]] const std::vector<Device>& nics() const { return nics_; }
  /// By the kernel's number. Each has only a package and a NUMA node.
  [[nodiscard]] const std::map<int, Device>& cpus() const { return cpus_; }
  /// The position in gpus(), or -1.
  [[nodiscard]] int find_gpu(const std::string& pci_address) const;
  [[nodiscard]] Pairing pairing(const std::string& a, const std::string& b) const;

  /// Adds the GPU if it is new, which moves the others.
  Device& gpu(const std::string& pci_address);
  void add_nic(Device nic) { nics_.push_back(std::move(nic)); }
  void add_cpu(int number, Device cpu) { cpus_[number] = std::move(cpu); }
  void set_pairing(const std::string& a, const std::string& b, Pairing pairing);

 private:
  std::vector<Device> gpus_;
  std::vector<Device> nics_;
  std::map<int, Device> cpus_;
  std::map<std::pair<std::string, std::string>, Pairing> pairings_;
};

/// An hwloc XML file. One that is unreadable, malformed or has no GPU throws rfInvalidArgument.
Machine read_machine_file(const std::string& path);

/// This machine as hwloc sees it; empty if hwloc fails.
Machine probe_hwloc();

/// Adds the GPUs and xGMI links that AMD's kernel driver lists. It knows each link's width, and
/// also the GPUs that are hidden from this process's runtime, and the partitions of an MI300.
void add_kfd_links(Machine& machine, const SystemFiles& system);

/// Adds the GPUs of the runtime, their peer access, and the fabric links that are not yet known.
void add_runtime_links(Machine& machine);

/// hwloc, the kernel driver and the runtime together.
Machine this_machine();

}  // namespace rf
