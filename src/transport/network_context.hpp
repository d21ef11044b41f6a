// Which devices UCX uses, and how it is set up.
#pragma once

#include <memory>
#include <string>

#include "bootstrap/interfaces.hpp"
#include "transport/network_library.hpp"
#include "transport/network_support.hpp"

namespace rf {

/// The most payload that one of UCX's TCP segments holds.
uint32_t tcp_part_bytes();

using UcxContext = std::unique_ptr<ucp_context, void (*)(ucp_context_h)>;

/// UCX_NET_DEVICES for a peer that is known to reach this host at `route` (see Mesh::route): that
/// one interface, and the RDMA ports that `filter` allows. Left alone, UCX would also use container
/// bridges and interfaces that lead nowhere. Empty where the user has set that variable.
std::string devices_towards(const Address& route, const std::string& filter);

/// With empty `devices`, UCX chooses. A variable of UCX's that the user has set always wins.
UcxContext make_ucx_context(const std::string& devices);
std::vector<UcxTransport> transports_of(const UcxContext& context);

}  // namespace rf
