// What this build and this machine offer between nodes, and what a rank has sent there.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rf {

struct UcxTransport {
  std::string transport;  ///< "tcp", "rc_mlx5"
  std::string device;     ///< "eth0", "mlx5_0:1"

  [[nodiscard]] bool is_rdma() const {
    return transport != "tcp" && device.find(':') != std::string::npos;
  }
};

// Both load UCX, and throw an Error with the remedy if that fails. In a build without UCX they
// return nothing.

std::string ucx_version();
/// What UCX can use here, under its own variables and Ringfence's. Connects nowhere.
std::vector<UcxTransport> ucx_transports();

struct NetworkTraffic {
  uint64_t bytes_into_slots = 0;
  uint64_t bytes_into_buffers = 0;  ///< of the peers' users
  uint64_t reads_back = 0;
};

}  // namespace rf
