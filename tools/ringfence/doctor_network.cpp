// What UCX offers for jobs that span machines. It opens no connection.
#include <sched.h>

#include <algorithm>

#include "base/error.hpp"
#include "doctor.hpp"
#include "topology/rdma_ports.hpp"
#include "transport/network/support.hpp"

namespace rf::cli {

void check_transports(const SystemFiles& system, const std::string& version,
                      std::span<const UcxTransport> transports, const Findings& findings) {
  if (version.empty()) {
    return findings.problem(Status::Note, "ucx", "This build has no UCX, so it serves one machine",
                            "For more, install libucx-dev and build again.");
  }
  std::string list;
  bool rdma = false;
  for (const auto& [transport, device] : transports) {
    if (device == "memory") continue;  // reaches this machine only
    list += text("{}{} on {}", list.empty() ? "" : ", ", transport, device);
    rdma |= transport != "tcp";
  }
  if (list.empty()) {
    findings.problem(Status::Warning, "ucx", text("UCX {} has no network transport", version),
                     "Bring an interface up, and check UCX_TLS and UCX_NET_DEVICES.");
  } else if (!rdma && !system.list("/sys/class/infiniband").empty() &&
             active_rdma_ports(system).empty()) {
    findings.problem(
        Status::Warning, "ucx",
        text("This machine's RDMA devices have no active port, so UCX {} offers only {}", version,
             list),
        "Check the cables and the subnet manager; `rdma link` shows the ports' state.");
  } else {
    findings.ok("ucx", text("UCX {} offers {}", version, list));
  }
}

void check_carriers(const SystemFiles& system, const Runtime& runtime, const Settings& settings,
                    std::span<const UcxTransport> transports, const Findings& findings) {
  const std::vector<RdmaPort> active = active_rdma_ports(system);
  std::vector<RdmaPort> offered = active;
  std::erase_if(offered, [&](const RdmaPort& port) {
    return std::ranges::count(transports, port.name(), &UcxTransport::device) == 0;
  });
  if (offered.empty()) {
    if (std::ranges::count(transports, "tcp", &UcxTransport::transport) == 0) return;
    if (active.empty() || !settings.rdma) {
      return findings.ok("network", "Data between nodes goes over TCP");
    }
    return findings.problem(
        Status::Warning, "network",
        text("Data between nodes goes over TCP, though {} is active", port_list(active)),
        "Check RINGFENCE_IB_HCA, NCCL_IB_HCA, UCX_TLS and UCX_NET_DEVICES, and install "
        "ibverbs-providers; for a container, add --device /dev/infiniband.");
  }
  const auto report = [&](const std::string& who, const Seat& seat, int place) {
    const std::vector<RdmaPort> ports =
        environment("UCX_NET_DEVICES").empty()
            ? nearest_rdma_ports(offered, seat, place, settings.topology_file, system)
            : offered;
    findings.ok("network", text("{} reaches other nodes by RDMA on {}", who, port_list(ports)));
  };
  for (int gpu = 0; gpu < std::ssize(runtime.gpus); ++gpu) {
    report(text("GPU {}", gpu), {runtime.gpus[gpu].info.pci_address}, gpu);
  }
  report("A CPU rank on this core", {{}, ::sched_getcpu()}, 0);
}

void check_network(const SystemFiles& system, const Runtime& runtime, const Settings& settings,
                   const Findings& findings) {
  try {
    const std::string version = ucx_version();
    const std::vector<UcxTransport> transports = ucx_transports();
    check_transports(system, version, transports, findings);
    check_carriers(system, runtime, settings, transports, findings);
  } catch (const Error& error) {
    findings.problem(Status::Warning, "ucx", error.what(),
                     "Jobs on one machine don't need UCX. For more, install libucx0, or if it "
                     "is there, check UCX_TLS and UCX_NET_DEVICES.");
  }
}

}  // namespace rf::cli
