#include "compat/log.hpp"

#include <strings.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <string_view>

#include "compat/abi.hpp"

namespace rf::compat {
namespace {

bool is_set_to(const char* variable, const char* word) {
  const char* value = std::getenv(variable);
  return value != nullptr && ::strcasecmp(value, word) == 0;
}

rfLogLevel_t debug_level() {
  if (is_set_to("NCCL_DEBUG", "TRACE")) return rfLogDebug;
  if (is_set_to("NCCL_DEBUG", "INFO") || is_set_to("NCCL_DEBUG", "ABORT")) return rfLogInfo;
  return is_set_to("NCCL_DEBUG", "WARN") ? rfLogWarn : rfLogOff;
}

/// Drops a repeat: a failure that Ringfence logs also comes back, with more lines, as the call's
/// error.
void print(void* /*context*/, rfLogLevel_t level, const char* message) {
  static std::atomic<size_t> previous{0};  // orders nothing else, so it is relaxed
  const std::string_view whole = message;
  const size_t hash = std::hash<std::string_view>{}(whole.substr(0, whole.find('\n')));
  if (previous.exchange(hash, std::memory_order_relaxed) == hash) return;
  (void)std::fprintf(stderr, "ringfence: %s%s\n", level == rfLogWarn ? "warning: " : "", message);
}

}  // namespace

// Reads NCCL_DEBUG again.
RF_EXPORT void ncclResetDebugInit() { rfSetLog(debug_level(), print, nullptr); }
RF_EXPORT void ncclResetDebugInitInternal() { ncclResetDebugInit(); }
RF_PROFILED(ncclResetDebugInit);

void start_logging() {
  static std::once_flag started;
  std::call_once(started, [] {
    // Unasked, we leave alone a log that the program has set up through Ringfence's own API.
    if (debug_level() != rfLogOff) {
      ncclResetDebugInit();
    } else if (!is_set_to("NCCL_DEBUG", "VERSION")) {
      return;
    }
    (void)std::fprintf(stderr, "ringfence: version %d.%d.%d, in place of NCCL %d.%d.%d\n", RF_MAJOR,
                       RF_MINOR, RF_PATCH, kNcclVersion / 10000, kNcclVersion / 100 % 100,
                       kNcclVersion % 100);
  });
}

void print_fatal(const char* message) {
  const char* level = std::getenv("RINGFENCE_LOG");
  if (debug_level() == rfLogOff && (level == nullptr || *level == '\0')) {
    (void)std::fprintf(stderr, "ringfence: %s\n", message);
  }
}

void warn(const std::string& message) {
  if (debug_level() != rfLogOff && !is_set_to("RINGFENCE_LOG", "off")) {
    print(nullptr, rfLogWarn, message.c_str());
  }
}

}  // namespace rf::compat
