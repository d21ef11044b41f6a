// A handle is a place in a table and a serial number, never an address, so a stale one is refused
// without reading freed memory.
#pragma once

#include <ringfence/ringfence.h>

#include <memory>
#include <vector>

#include "comm/communicator.hpp"

namespace rf {

inline constexpr size_t kMaxCommunicators = 16384;  ///< alive in one process

rfComm_t add_communicator(std::shared_ptr<Communicator> comm);
/// These throw rfInvalidHandle.
std::shared_ptr<Communicator> find_communicator(rfComm_t handle);
std::shared_ptr<Communicator> remove_communicator(rfComm_t handle);
std::vector<std::shared_ptr<Communicator>> all_communicators();

}  // namespace rf
