// Buffers, and a communicator's own memory.
#include <array>

#include "compat/abi.hpp"
#include "compat/errors.hpp"

namespace rf::compat {

RF_EXPORT Result ncclMemAlloc(void** pointer, size_t size) {
  return forward(rfMemAlloc(pointer, size));
}

RF_EXPORT Result ncclMemFree(void* pointer) { return forward(rfMemFree(pointer)); }

RF_EXPORT Result ncclCommRegister(rfComm_t comm, void* buffer, size_t size, void** handle) {
  return forward(rfCommRegister(comm, buffer, size, handle));
}

RF_EXPORT Result ncclCommDeregister(rfComm_t comm, void* handle) {
  return forward(rfCommDeregister(comm, handle));
}

// NCCL ignores the flags that it doesn't know, and does nothing without this one.
RF_EXPORT Result ncclCommSuspend(rfComm_t comm, int flags) {
  int ranks = 0;
  return forward((flags & RF_SUSPEND_MEM) != 0 ? rfCommSuspend(comm, RF_SUSPEND_MEM)
                                               : rfCommCount(comm, &ranks));
}

RF_EXPORT Result ncclCommResume(rfComm_t comm) { return forward(rfCommResume(comm)); }

RF_EXPORT Result ncclCommMemStats(rfComm_t comm, int statistic, uint64_t* value) {
  rfCommInfo_t info{};
  if (const rfResult_t result = get_info(comm, info); result != rfSuccess) {
    return forward(result);
  }
  const uint64_t kept = info.deviceBytes - info.suspendableBytes;
  const std::array<uint64_t, 4> statistics{info.suspendableBytes, info.suspended != 0 ? 1U : 0U,
                                           kept, info.deviceBytes};
  if (value == nullptr || statistic < 0 || statistic >= std::ssize(statistics)) {
    return refuse(Result::InvalidArgument, {"value is null, or stat is no ncclCommMemStat_t"});
  }
  *value = statistics.at(statistic);
  return Result::Success;
}

RF_PROFILED(ncclMemAlloc);
RF_PROFILED(ncclMemFree);
RF_PROFILED(ncclCommRegister);
RF_PROFILED(ncclCommDeregister);
RF_PROFILED(ncclCommSuspend);
RF_PROFILED(ncclCommResume);
RF_PROFILED(ncclCommMemStats);

}  // namespace rf::compat
