// The C API: versions, errors, logging, and what a communicator says of itself.
#include <array>

#include "api/boundary.hpp"
#include "base/log.hpp"
#include "comm/engine.hpp"

using namespace rf;  // NOLINT(google-build-using-namespace): this file is the C API

rfResult_t rfGetVersion(int* version) {
  return guarded([&] { required(version, "version") = RF_VERSION_CODE; });
}

const char* rfGetErrorString(rfResult_t result) {
  constexpr std::array kTexts{"success",
                              "the GPU runtime failed",
                              "the operating system or the network failed",
                              "internal error",
                              "invalid argument",
                              "invalid usage",
                              "another rank failed",
                              "in progress",
                              "timed out",
                              "invalid buffer",
                              "ranks disagree",
                              "aborted",
                              "invalid handle",
                              "unsupported"};
  const auto index = static_cast<size_t>(result);
  return index < kTexts.size() ? kTexts[index] : "unknown result code";
}

const char* rfGetLastError(rfComm_t comm) {
  thread_local std::string shown;
  try {
    shown = last_error();
    const auto found = find_communicator(comm);
    (void)found->state();
    Health& health = found->health();
    if (health.failed()) shown = RankError(health.rank(), health.report()).what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): with no communicator, the thread's error stands
  }
  return shown.c_str();
}

const char* rfGetLastWarning(rfComm_t comm) {
  thread_local std::string shown;
  shown.clear();
  with_communicator(comm, [](const auto& found) { shown = found->health().warning(); });
  return shown.c_str();
}

rfResult_t rfSetLog(rfLogLevel_t level, rfLogFn sink, void* context) {
  return guarded([&] {
    if (level < rfLogOff || level > rfLogDebug) {
      fail(rfInvalidArgument, "level is {}, which is no rfLogLevel_t", static_cast<int>(level));
    }
    set_log(level, sink, context);
  });
}

rfResult_t rfCommGetAsyncError(rfComm_t comm, rfResult_t* asyncError) {
  return with_communicator(
      comm, [&](const auto& found) { required(asyncError, "asyncError") = found->poll(); });
}

rfResult_t rfCommCount(rfComm_t comm, int* count) {
  return with_communicator(comm, [&](const auto& found) {
    required(count, "count") = found->engine().placement().ranks;
  });
}

rfResult_t rfCommUserRank(rfComm_t comm, int* rank) {
  return with_communicator(
      comm, [&](const auto& found) { required(rank, "rank") = found->engine().mesh().rank(); });
}

rfResult_t rfCommDevice(rfComm_t comm, int* device) {
  return with_communicator(
      comm, [&](const auto& found) { required(device, "device") = found->device(); });
}

rfResult_t rfCommGetInfo(rfComm_t comm, rfCommInfo_t* info) {
  return with_communicator(comm, [&](const auto& found) {
    const rfCommInfo_t whole = found->info();
    copy_sized(info, &whole, sizeof whole, "info");
  });
}
