// Which calls of a group must wait for those of another communicator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "executor/job.hpp"

namespace rf {

struct GroupedJob {
  const Job* job;
  uint64_t communicator;
};

/// For each job: how many of the jobs, from the first, include every earlier one of another
/// communicator that writes what it uses or uses what it writes. Buffers that overlap in a chain
/// count as one. A stage runs alone, and the job behind it cannot join its round, so it keeps its
/// place among all other communicators' jobs.
std::vector<size_t> find_dependencies(std::span<const GroupedJob> jobs);

}  // namespace rf
