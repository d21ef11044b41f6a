// Where a new rank runs, and how ranks meet when they come from another communicator.
#pragma once

#include <memory>
#include <vector>

#include "comm/communicator.hpp"

namespace rf {

inline constexpr Occasion kSplit{1, true};
inline constexpr Occasion kShrink{2, true};
inline constexpr Occasion kGrow{3, true};
inline constexpr Occasion kSuspension{4};
inline constexpr uint64_t kFirstRecovery = 16;
inline constexpr uint64_t kFirstWindow = uint64_t{1} << 62;

std::vector<int> all_ranks(const Mesh& mesh);

/// Whether the settings put ranks on GPUs. Throws if they insist on one and there is none.
bool uses_gpu(const Settings& settings);
/// The current GPU, or kHost.
int default_device(const Settings& settings);
/// Throws unless `device` is kHost or a GPU.
void check_device(int device);

/// Not yet made. It has the parent's device, and the settings that `config` leaves.
std::shared_ptr<Communicator> make_child(const Communicator& parent, const rfConfig_t* config);

Communicator::Meeting meeting_at(const rfUniqueId& id, int rank, int ranks);
/// A colour of RF_SPLIT_NOCOLOR takes part, and gets no mesh.
Communicator::Meeting split_meeting(const std::shared_ptr<Communicator>& parent, int color,
                                    int key);
Communicator::Meeting shrink_meeting(const std::shared_ptr<Communicator>& parent,
                                     const std::vector<int>& excluded);
/// A shrink that follows the parent's latest agreement, and gives way to its next.
Communicator::Meeting recovery_meeting(const std::shared_ptr<Communicator>& parent,
                                       const std::vector<int>& excluded);
/// For the parent's ranks, of which one or more must have the `id` or have offered it.
Communicator::Meeting grow_meeting(const std::shared_ptr<Communicator>& parent, int ranks,
                                   const rfUniqueId* id);

}  // namespace rf
