#include "topology/machine.hpp"

#include <algorithm>

namespace rf {

bool is_gpu_model(unsigned vendor, unsigned device, unsigned pci_class) {
  const bool display_or_accelerator = pci_class >> 8U == 0x03 || pci_class == 0x1200;
  const bool console = vendor == kAmdVendor && device == 0x515e;  // the ES1000 of old servers
  return (vendor == kAmdVendor || vendor == kNvidiaVendor) && display_or_accelerator && !console;
}

int Machine::find_gpu(const std::string& pci_address) const {
  const auto found = std::ranges::find(gpus_, pci_address, &Device::pci_address);
  return found == gpus_.end() ? -1 : static_cast<int>(found - gpus_.begin());
}

Pairing Machine::pairing(const std::string& a, const std::string& b) const {
  const auto found = pairings_.find(std::minmax(a, b));
  return found == pairings_.end() ? Pairing{} : found->second;
}

Device& Machine::gpu(const std::string& pci_address) {
  auto at = std::ranges::lower_bound(gpus_, pci_address, {}, &Device::pci_address);
  if (at == gpus_.end() || at->pci_address != pci_address) {
    at = gpus_.emplace(at);
    at->pci_address = pci_address;
  }
  return *at;
}

void Machine::set_pairing(const std::string& a, const std::string& b, Pairing pairing) {
  pairings_[std::minmax(a, b)] = pairing;
}

Machine this_machine() {
  Machine machine = probe_hwloc();
  add_kfd_links(machine, SystemFiles());
  add_runtime_links(machine);
  return machine;
}

}  // namespace rf
