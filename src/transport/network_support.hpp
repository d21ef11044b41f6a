// What this build and this machine offer between nodes, for `ringfence doctor`.
#pragma once

#include <string>
#include <vector>

namespace rf {

struct UcxTransport {
  std::string transport;  ///< "tcp", "rc_mlx5"
  std::string device;     ///< "eth0", "mlx5_0:1"
};

// Both load UCX, and throw an Error with the remedy if that fails. In a build without UCX they
// return nothing.

std::string ucx_version();
/// What UCX can use here, under its own variables and RINGFENCE_SOCKET_IFNAME. Connects nowhere.
std::vector<UcxTransport> ucx_transports();

}  // namespace rf
