#include "compat/groups.hpp"

#include <utility>

#include "compat/abi.hpp"
#include "compat/errors.hpp"

namespace rf::compat {
namespace {

thread_local int group_depth = 0;
thread_local bool group_in_progress = false;

Result leave_group(rfResult_t ended) {
  if (group_depth > 0) --group_depth;
  const bool in_progress = group_depth == 0 && std::exchange(group_in_progress, false);
  return ended == rfSuccess && in_progress ? Result::InProgress : forward(ended);
}

}  // namespace

void note_in_progress() { group_in_progress = group_depth > 0; }

RF_EXPORT Result ncclGroupStart() {
  const rfResult_t result = rfGroupStart();
  if (result == rfSuccess) ++group_depth;
  return forward(result);
}

RF_EXPORT Result ncclGroupEnd() { return leave_group(rfGroupEnd()); }

// The group ends whatever `info` is, or every later call on this thread would be queued for good.
RF_EXPORT Result ncclGroupSimulateEnd(SimInfo* info) {
  double seconds = 0;
  const Result result = leave_group(rfGroupSimulateEnd(&seconds));
  if (result != Result::Success && result != Result::InProgress) return result;
  SimInfo known;
  if (!read_versioned(info, sizeof known, SimInfo::kItsMagic, known)) {
    return refuse(Result::InvalidArgument,
                  {"simInfo isn't initialized; start from NCCL_SIM_INFO_INITIALIZER"});
  }
  info->microseconds = static_cast<float>(seconds * 1e6);
  return result;
}

RF_PROFILED(ncclGroupStart);
RF_PROFILED(ncclGroupEnd);
RF_PROFILED(ncclGroupSimulateEnd);

}  // namespace rf::compat
