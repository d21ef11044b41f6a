// Unique ids for a rendezvous at an address that the user names.
#pragma once

#include <ringfence/ringfence.h>

#include <string_view>

namespace rf {

/// From "HOST:PORT" or "[IPV6]:PORT". See Endpoint::is_named.
rfUniqueId id_at_address(std::string_view address);

}  // namespace rf
