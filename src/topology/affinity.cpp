#include "topology/affinity.hpp"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <climits>

#include "base/text.hpp"
#include "topology/node_links.hpp"

namespace rf {
namespace {

constexpr int kMaxCpus = 8192;  // the kernel's own limit
using CpuMask = std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE>;

/// `list` is in the kernel's form: "0-15,32-47".
bool lists_cpu(const std::string& list, int cpu) {
  const char* end = list.data() + list.size();
  for (const char* at = list.data(); at != end; ++at) {
    int first = 0;
    const auto parsed = std::from_chars(at, end, first);
    if (parsed.ec != std::errc{}) return false;
    at = parsed.ptr;
    int last = first;
    if (at != end && *at == '-') at = std::from_chars(at + 1, end, last).ptr;
    if (cpu >= first && cpu <= last) return true;
    if (at == end) break;
  }
  return false;
}

}  // namespace

std::vector<int> cpus_near(const SystemFiles& system, const std::string& pci_address,
                           const std::vector<int>& allowed) {
  const std::string list = system.read(pci_directory(pci_address) + "/local_cpulist");
  std::vector<int> cpus = allowed;
  std::erase_if(cpus, [&](int cpu) { return !lists_cpu(list, cpu); });
  return cpus;
}

std::vector<int> allowed_cpus() {
  CpuMask mask{};
  std::vector<int> cpus;
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) return cpus;
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

int package_of_cpu(const SystemFiles& system, int cpu) {
  if (cpu < 0) return -1;
  const std::string path = text("/sys/devices/system/cpu/cpu{}/topology/physical_package_id", cpu);
  return static_cast<int>(system.number(path).value_or(-1));
}

bool crosses_sockets(const SystemFiles& system, const gpu::PeerLink& link, const std::string& from,
                     const std::string& to) {
  if (link.kind != gpu::LinkKind::Pcie) return false;
  const auto package_of = [&](const std::string& address) {
    const std::string folder = pci_directory(address);
    if (system.number(folder + "/numa_node").value_or(-1) < 0) return -1;
    return package_of_cpu(system,
                          static_cast<int>(system.number(folder + "/local_cpulist").value_or(-1)));
  };
  const int first = package_of(from);
  const int second = package_of(to);
  return first >= 0 && second >= 0 && first != second;
}

void bind_thread_near(const std::string& pci_address) {
  if (pci_address.empty()) return;
  const std::vector<int> cpus = cpus_near(SystemFiles(), pci_address, allowed_cpus());
  if (cpus.empty()) return;
  CpuMask mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  ::sched_setaffinity(0, sizeof mask, mask.data());
}

void place_memory_near(void* pages, size_t bytes, const std::string& pci_address) {
  constexpr int64_t kMaxNumaNodes = 1024;
  constexpr int64_t kWordBits = sizeof(uint64_t) * CHAR_BIT;
  if (pci_address.empty()) return;
  const int64_t node = SystemFiles().number(pci_directory(pci_address) + "/numa_node").value_or(-1);
  if (node < 0 || node >= kMaxNumaNodes) return;
  std::array<uint64_t, kMaxNumaNodes / kWordBits> mask{};
  mask[node / kWordBits] = uint64_t{1} << (node % kWordBits);
  // The kernel reads one bit fewer than it is told.
  ::syscall(SYS_mbind, pages, bytes, MPOL_PREFERRED, mask.data(), kMaxNumaNodes + 1, 0);
}

}  // namespace rf
