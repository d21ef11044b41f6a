#include "topology/machine.hpp"

#include <algorithm>

namespace rf {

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
