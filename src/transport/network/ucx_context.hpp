// How UCX is set up.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/settings.hpp"
#include "bootstrap/interfaces.hpp"
#include "transport/network/support.hpp"
#include "transport/network/ucx_library.hpp"

namespace rf {

struct UcxOptions {
  explicit UcxOptions(const Settings& settings);

  /// What UCX allocates when it runs out of buffers to send from, or of those to receive into.
  [[nodiscard]] size_t growth_bytes() const { return size_t{8} * part_bytes; }

  std::string devices;  ///< as in UCX_NET_DEVICES
  bool for_rdma = false;
  bool gpu_memory = false;  ///< it may be registered
  std::optional<int> gid_index;
  std::optional<int> traffic_class;
  uint32_t part_bytes;  ///< the most payload that one of UCX's TCP segments holds
  // These let tests take the paths of RDMA and of GPUDirect without the hardware.
  bool always_rma;
  bool always_read_back;
};

using UcxContext = std::unique_ptr<ucp_context, void (*)(ucp_context_h)>;

/// The user has set UCX_NET_DEVICES. A variable of UCX's that the user has set always wins.
bool user_names_devices();

/// The one interface for a peer that is known to reach this host at `route` (see Mesh::route). Left
/// alone, UCX would also use container bridges and interfaces that lead nowhere.
std::string interface_towards(const Address& route, const std::string& filter);

UcxContext make_ucx_context(const UcxOptions& options);
std::vector<UcxTransport> transports_of(const UcxContext& context);

}  // namespace rf
