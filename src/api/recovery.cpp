// The C API: what a failure does, and going on after one.
#include "comm/recovery.hpp"

#include <algorithm>

#include "api/boundary.hpp"
#include "base/wait_hook.hpp"

using namespace rf;  // NOLINT(google-build-using-namespace): this file is the C API

rfResult_t rfCommSetFailureMode(rfComm_t comm, int flags) {
  return with_communicator(comm, [&](const auto& found) { found->set_failure_mode(flags); });
}

rfResult_t rfCommFail(rfComm_t comm, rfResult_t code, const char* reason) {
  return with_communicator(comm, [&](const auto& found) {
    if (code <= rfSuccess || code == rfInProgress || code > rfUnsupported) {
      fail(rfInvalidArgument, "code is {}, which is no error", static_cast<int>(code));
    }
    const Error error(code, &required(reason, "reason"));
    (void)found->state();  // a fault that is waiting to be collected came first
    found->health().fail(error);
  });
}

rfResult_t rfSetWaitHook(rfWaitFn hook, void* context) {
  set_wait_hook(hook, context);
  return rfSuccess;
}

rfResult_t rfCommRevoke(rfComm_t comm, int flags) {
  return with_communicator(comm, [&](const auto& found) {
    if (flags != RF_REVOKE_DEFAULT) {
      fail(rfInvalidArgument, "flags is {}; use RF_REVOKE_DEFAULT", flags);
    }
    found->revoke("the communicator was revoked");
  });
}

rfResult_t rfCommAgree(rfComm_t comm, int* flag) {
  return with_communicator(comm, [&](const auto& found) {
    const auto mine = static_cast<uint32_t>(required(flag, "flag"));
    run_with_peers(found, [found, flag, mine] { *flag = static_cast<int>(agree(*found, mine)); });
  });
}

rfResult_t rfCommRecover(rfComm_t comm, rfComm_t* newcomm, const rfConfig_t* config) {
  return with_communicator(comm, [&](const auto& found) {
    required(newcomm, "newcomm") = nullptr;
    Settings settings = found->settings();
    settings.apply(config);
    run_with_peers(found, [found, newcomm, settings] {
      *newcomm = add_communicator(recover(found, settings));
    });
  });
}

rfResult_t rfCommGetLostRanks(rfComm_t comm, int* ranks, int capacity, int* count) {
  return with_communicator(comm, [&](const auto& found) {
    int& total = required(count, "count");
    if (capacity < 0) fail(rfInvalidArgument, "capacity is {}", capacity);
    if (capacity > 0) required(ranks, "ranks");
    (void)found->state();  // collects a fault that the executor has reported
    const std::vector<int> lost = found->health().lost_ranks();
    total = static_cast<int>(lost.size());
    std::copy_n(lost.begin(), std::min(total, capacity), ranks);
  });
}
