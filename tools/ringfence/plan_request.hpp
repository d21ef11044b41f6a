// The options of `ringfence plan`, checked and turned into the library's terms.
#pragma once

#include <cstdint>
#include <map>

#include "plan.hpp"
#include "schedule/schedule.hpp"
#include "topology/node_plan.hpp"

namespace rf::cli {

/// Every rank's schedule is built, which for a ring takes time in proportion to the square of this.
inline constexpr int kMostPlannedRanks = 8192;

struct PlanRequest {
  explicit PlanRequest(const PlanOptions& options);

  Collective collective;
  rfDataType_t type;
  rfAlgorithm_t forced;
  uint64_t size = 0;         ///< of the larger buffer, rounded down to whole elements
  uint64_t count_bytes = 0;  ///< the call's count times its element size
  Placement placement;
  std::map<int, NodePlan> node_plans;  ///< by the number of ranks
};

}  // namespace rf::cli
