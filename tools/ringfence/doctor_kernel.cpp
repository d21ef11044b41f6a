// Checks of how the kernel and the PCIe bus are set up.
#include <algorithm>
#include <charconv>

#include "base/text.hpp"
#include "doctor.hpp"

namespace rf::cli {
namespace {

bool is_translated(const SystemFiles& system, const Card& card) {
  const std::string group = pci_directory(card.pci_address) + "/iommu_group";
  if (!system.exists(group)) return false;
  const std::string type = system.read(group + "/type");
  if (!type.empty()) return type.starts_with("DMA");
  // Older kernels don't show a group's type.
  return (" " + system.read("/proc/cmdline") + " ").find(" iommu=pt ") == std::string::npos;
}

void check_iommu(const SystemFiles& system, std::span<const Card> cards, const Findings& findings) {
  const auto translated =
      std::ranges::count_if(cards, [&](const Card& card) { return is_translated(system, card); });
  if (translated == 0) return findings.ok("iommu", "The IOMMU is off, or passes the GPUs through");
  findings.problem(cards.size() > 1 ? Status::Warning : Status::Note, "iommu",
                   text("The IOMMU translates addresses for {} of {} GPUs, which can hang "
                        "peer-to-peer traffic or lose it",
                        translated, cards.size()),
                   "Add iommu=pt to the kernel's command line and reboot.");
}

void check_width(const SystemFiles& system, const Card& card, const Findings& findings) {
  std::string port = pci_directory(card.pci_address);
  // Recent AMD cards hold a switch, and it is the switch's link that sits in the slot.
  if (card.amd && system.number(port + "/../../vendor") == system.number(port + "/vendor")) {
    port += "/../..";
  }
  const int64_t lanes = system.number(port + "/current_link_width").value_or(0);
  const int64_t most = system.number(port + "/max_link_width").value_or(0);
  // Not the speed, which an idle GPU lowers. Virtual devices report widths that no link has.
  if (lanes <= 0 || lanes >= most || most > 32) return;
  findings.problem(Status::Warning, "pcie_width",
                   text("GPU {} uses {} of its {} PCIe lanes", card.pci_address, lanes, most),
                   "Unless the slot is that narrow by design, reseat the card or move it.");
}

void check_numa_balancing(const SystemFiles& system, bool has_gpus, const Findings& findings) {
  if (system.number("/proc/sys/kernel/numa_balancing").value_or(0) == 0) {
    return findings.ok("numa_balancing", "Automatic NUMA balancing is off");
  }
  findings.problem(has_gpus ? Status::Warning : Status::Note, "numa_balancing",
                   "Automatic NUMA balancing is on: it unmaps pages that are in use, which stalls "
                   "transfers",
                   "Run `sudo sysctl kernel.numa_balancing=0`.");
}

/// RDMA locks every buffer that it sends.
void check_locked_memory(const SystemFiles& system, const Findings& findings) {
  constexpr std::string_view kRow = "Max locked memory";
  constexpr uint64_t kEnough = uint64_t{1} << 30U;
  const std::string limits = system.read("/proc/self/limits");
  const size_t row = limits.find(kRow);
  if (system.list("/sys/class/infiniband").empty() || row == std::string::npos) return;
  const size_t value = std::min(limits.find_first_not_of(' ', row + kRow.size()), limits.size());
  uint64_t bytes = kEnough;  // kept if the limit is "unlimited"
  std::from_chars(limits.data() + value, limits.data() + limits.size(), bytes);
  if (bytes >= kEnough) return findings.ok("locked_memory", "RDMA may lock enough memory");
  findings.problem(Status::Warning, "locked_memory",
                   text("RDMA may lock only {} KiB of memory", bytes >> 10U),
                   "Run `ulimit -l unlimited`; for a container, --ulimit memlock=-1.");
}

}  // namespace

void check_kernel(const SystemFiles& system, std::span<const Card> cards,
                  const Findings& findings) {
  if (!cards.empty()) check_iommu(system, cards, findings);
  for (const Card& card : cards) check_width(system, card, findings);
  check_numa_balancing(system, !cards.empty(), findings);
  check_locked_memory(system, findings);
}

}  // namespace rf::cli
