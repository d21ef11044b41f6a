// Going on after a failure. Every rank that is alive calls these.
#pragma once

#include <memory>

#include "comm/communicator.hpp"

namespace rf {

/// Returns the AND of the ranks' flags. If any rank is lost, the communicator fails, and its lost
/// ranks are the same for all callers.
uint32_t agree(Communicator& comm, uint32_t flags);

/// Ends the parent's calls, and makes a communicator of the ranks that are alive. It is the same on
/// all that get one.
std::shared_ptr<Communicator> recover(const std::shared_ptr<Communicator>& parent,
                                      const Settings& settings);

}  // namespace rf
