// What UCX offers for jobs that span machines. It opens no connection.
#include <algorithm>

#include "base/error.hpp"
#include "doctor.hpp"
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
  } else if (!rdma && !system.list("/sys/class/infiniband").empty()) {
    findings.problem(
        Status::Warning, "ucx",
        text("This machine has RDMA devices, but UCX {} offers only {}", version, list),
        "Install ibverbs-providers and check UCX_TLS and the ports' state; for a "
        "container, add --device /dev/infiniband.");
  } else {
    findings.ok("ucx", text("UCX {} offers {}", version, list));
  }
}

void check_network(const SystemFiles& system, const Findings& findings) {
  try {
    const std::string version = ucx_version();
    check_transports(system, version, ucx_transports(), findings);
  } catch (const Error& error) {
    findings.problem(Status::Warning, "ucx", error.what(),
                     "Jobs on one machine don't need UCX. For more, install libucx0, or if it "
                     "is there, check UCX_TLS and UCX_NET_DEVICES.");
  }
}

}  // namespace rf::cli
