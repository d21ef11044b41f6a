// Which InfiniBand or RoCE ports a rank uses.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "topology/node_links.hpp"
#include "topology/system_files.hpp"

namespace rf {

struct RdmaPort {
  std::string adapter;
  int port = 0;
  std::string pci_address;  ///< empty for Soft-RoCE

  /// "mlx5_0:1", as NCCL and UCX write it.
  [[nodiscard]] std::string name() const;
};

inline constexpr size_t kMaxRdmaPorts = 4;

/// "mlx5_0:1,mlx5_1:1"
std::string port_list(std::span<const RdmaPort> ports);

std::vector<RdmaPort> active_rdma_ports(const SystemFiles& system);

/// False too if the adapter has gone.
bool is_active(const SystemFiles& system, const RdmaPort& port);

/// `hca` is a list as in NCCL_IB_HCA. An empty one allows all.
std::vector<RdmaPort> allowed_rdma_ports(std::vector<RdmaPort> ports, std::string_view hca);

/// Of the ports of one link layer, all that tie for nearest to the seat, up to kMaxRdmaPorts. The
/// order doesn't depend on that of `ports`. Reads this machine, or the hwloc XML file if one is
/// named, unless all ports are in one place. A bad file throws rfInvalidArgument.
std::vector<RdmaPort> nearest_rdma_ports(std::vector<RdmaPort> ports, const Seat& seat,
                                         int place_on_node, const std::string& xml_file);

/// The same, with the link layers that `system` reports.
std::vector<RdmaPort> nearest_rdma_ports(std::vector<RdmaPort> ports, const Seat& seat,
                                         int place_on_node, const std::string& xml_file,
                                         const SystemFiles& system);

}  // namespace rf
