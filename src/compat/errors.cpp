#include "compat/errors.hpp"

#include <exception>
#include <mutex>
#include <string>
#include <utility>

#include "compat/log.hpp"
#include "compat/states.hpp"

namespace rf::compat {
namespace {

// NCCL keeps one message for the process, and frameworks rely on that: PyTorch may see an error on
// its watchdog thread and ask for the text on another. A thread that has just failed still gets its
// own, so that ranks on threads don't read each other's.
struct Latest {
  std::mutex mutex;
  std::string message;
};

/// Never destroyed, since a framework's threads may outlive static objects.
Latest& latest() {
  static auto* const shared = new Latest;
  return *shared;
}

thread_local std::string own_unread;

void remember(const std::string& message) {
  own_unread = message;
  const std::scoped_lock lock(latest().mutex);
  latest().message = message;
}

Result code_of(rfResult_t result) {
  switch (result) {
    case rfSuccess:
      return Result::Success;
    case rfDeviceError:
      return Result::DeviceError;
    case rfSystemError:
      return Result::SystemError;
    case rfInternalError:
      break;
    case rfInvalidArgument:
    case rfInvalidBuffer:
    case rfInvalidHandle:
      return Result::InvalidArgument;
    case rfInvalidUsage:
    case rfMismatch:
    case rfAborted:
    case rfUnsupported:
      return Result::InvalidUsage;
    case rfRemoteError:
    case rfTimeout:
      return Result::RemoteError;
    case rfInProgress:
      return Result::InProgress;
  }
  return Result::InternalError;
}

}  // namespace

bool has_failed(rfComm_t comm) noexcept {
  rfResult_t state = rfSuccess;
  return comm != nullptr && rfCommGetAsyncError(comm, &state) == rfSuccess && state != rfSuccess &&
         state != rfInProgress;
}

Result translate(rfResult_t result, rfComm_t comm) noexcept {
  if (result == rfInProgress) return Result::InProgress;
  try {
    remember(rfGetLastError(comm));
    if (comm == nullptr) warn(own_unread);  // a communicator logs its own failure, once
  } catch (const std::exception&) {
    own_unread.clear();  // no memory for the text, but the code still says what happened
  }
  return code_of(result);
}

Result refuse(Result result, std::initializer_list<std::string_view> parts) noexcept {
  try {
    std::string message;
    for (const std::string_view part : parts) message += part;
    remember(message);
    warn(message);
  } catch (const std::exception&) {
    own_unread.clear();
  }
  return result;
}

RF_EXPORT const char* ncclGetLastError(rfComm_t comm) {
  thread_local std::string answer;
  try {
    if (has_failed(comm)) {
      answer = rfGetLastError(comm);
    } else if (!own_unread.empty()) {
      answer = std::exchange(own_unread, {});
    } else {
      const std::scoped_lock lock(latest().mutex);
      answer = latest().message;
    }
    return answer.c_str();
  } catch (const std::exception&) {
    return "out of host memory";
  }
}

// Some callers, CuPy among them, show only this text, so it says how to see the cause.
RF_EXPORT const char* ncclGetErrorString(Result result) {
#define RF_SEE_CAUSE " (NCCL_DEBUG=WARN makes Ringfence print the cause)"
  switch (result) {
    case Result::Success:
      return "no error";
    case Result::DeviceError:
      return "the GPU runtime failed" RF_SEE_CAUSE;
    case Result::SystemError:
      return "system error" RF_SEE_CAUSE;
    case Result::InternalError:
      return "internal error" RF_SEE_CAUSE;
    case Result::InvalidArgument:
      return "invalid argument" RF_SEE_CAUSE;
    case Result::InvalidUsage:
      return "invalid usage" RF_SEE_CAUSE;
    case Result::RemoteError:
      return "another rank failed or didn't answer" RF_SEE_CAUSE;
    case Result::InProgress:
      return "operation in progress";
  }
#undef RF_SEE_CAUSE
  return "unknown result code";
}

RF_EXPORT Result ncclCommGetAsyncError(rfComm_t comm, Result* error) {
  const State state = state_of(comm);
  const bool busy = is_busy(comm, state);  // first, so that a failure that ends it isn't missed
  rfResult_t code = rfSuccess;
  const rfResult_t result = rfCommGetAsyncError(comm, error != nullptr ? &code : nullptr);
  if (state.hides_failure()) code = rfSuccess;
  if (code == rfSuccess && busy) code = rfInProgress;
  if (result == rfSuccess && error != nullptr) *error = forward(code, comm);
  return forward(result);
}

RF_PROFILED(ncclGetLastError);
RF_PROFILED(ncclGetErrorString);
RF_PROFILED(ncclCommGetAsyncError);

}  // namespace rf::compat
