// Checks a host rank's buffer that isn't from rfMemAlloc, by asking the kernel.
#pragma once

#include "tracker/address_space.hpp"
#include "tracker/tracker.hpp"
#include "tracker/verdict.hpp"

namespace rf {

PointerInfo info_of(const Mapping& mapping);

/// Throws rfInvalidBuffer, or describes the first mapping. Where the kernel was asked about the
/// buffer's pages only, it describes the buffer itself.
PointerInfo check_host_memory(const Demand& demand, const AddressSpace& space);

}  // namespace rf
