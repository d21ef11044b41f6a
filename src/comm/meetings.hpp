// Where a new rank runs, and how ranks meet when they come from another communicator.
#pragma once

#include <memory>
#include <vector>

#include "comm/communicator.hpp"

namespace rf {

/// Whether the settings put ranks on GPUs. Throws if they insist on one and there is none.
bool uses_gpu(const Settings& settings);
/// The current GPU, or kHost.
int default_device(const Settings& settings);
/// Throws unless `device` is kHost or a GPU.
void check_device(int device);

/// A colour of RF_SPLIT_NOCOLOR takes part, and gets no mesh.
Communicator::Meeting split_meeting(const std::shared_ptr<Communicator>& parent, int color,
                                    int key);
Communicator::Meeting shrink_meeting(const std::shared_ptr<Communicator>& parent,
                                     const std::vector<int>& excluded);

}  // namespace rf
