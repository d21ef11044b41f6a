#include "compat/log.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <string_view>
#include <system_error>

#include "compat/abi.hpp"
#include "compat/environment.hpp"

namespace rf::compat {
namespace {

/// In capitals; empty if it isn't set.
std::string word_in(const char* name) {
  const char* value = variable(name);
  return in_capitals(trim(value != nullptr ? value : "").substr(0, 15));
}

rfLogLevel_t debug_level() {
  const std::string level = word_in("NCCL_DEBUG");
  if (level == "TRACE") return rfLogDebug;
  if (level == "INFO" || level == "ABORT") return rfLogInfo;
  return level == "WARN" ? rfLogWarn : rfLogOff;
}

bool shows_warnings() {
  const std::string ours = word_in("RINGFENCE_LOG");
  return ours.empty() ? debug_level() != rfLogOff : ours != "OFF";
}

/// %h is the host's name up to its first dot, and %p the process id.
std::string expand_path(std::string_view pattern) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::string path;
  while (!pattern.empty()) {
    size_t used = 2;
    if (pattern.starts_with("%h")) {
      const std::string_view name = host.data();
      path += name.substr(0, name.find('.'));
    } else if (pattern.starts_with("%p")) {
      path += std::to_string(::getpid());
    } else {
      path += pattern[0];
      if (!pattern.starts_with("%%")) used = 1;
    }
    pattern.remove_prefix(used);
  }
  return path;
}

/// It appends, so that processes which share a file lose nothing. It is never closed: a framework's
/// threads may log while the process exits.
FILE* open_output() {
  const char* pattern = variable("NCCL_DEBUG_FILE");
  if (pattern == nullptr) return stderr;
  const std::string path = expand_path(trim(pattern));
  if (FILE* file = std::fopen(path.c_str(), "ae")) return file;
  (void)std::fprintf(stderr, "ringfence: cannot write NCCL_DEBUG_FILE \"%s\": %s\n", path.c_str(),
                     std::generic_category().message(errno).c_str());
  return stderr;
}

/// Drops a repeat: a failure that Ringfence logs also comes back, with more lines, as the call's
/// error.
void print(void* /*context*/, rfLogLevel_t level, const char* message) {
  static FILE* const output = open_output();
  static std::atomic<size_t> previous{0};  // orders nothing else, so it is relaxed
  const std::string_view whole = message;
  const size_t hash = std::hash<std::string_view>{}(whole.substr(0, whole.find('\n')));
  if (previous.exchange(hash, std::memory_order_relaxed) == hash) return;
  (void)std::fprintf(output, "ringfence: %s%s\n", level == rfLogWarn ? "warning: " : "", message);
  (void)std::fflush(output);
}

std::string dotted(int version) {
  return std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
         std::to_string(version % 100);
}

}  // namespace

// Reads NCCL_DEBUG again.
RF_EXPORT void ncclResetDebugInit() { rfSetLog(debug_level(), print, nullptr); }
RF_EXPORT void ncclResetDebugInitInternal() { ncclResetDebugInit(); }
RF_PROFILED(ncclResetDebugInit);

void start_logging(std::span<const std::string> remarks) {
  // Unasked, we leave alone a log that the program has set up through Ringfence's own API.
  if (debug_level() != rfLogOff || (shows_warnings() && variable("NCCL_DEBUG_FILE") != nullptr)) {
    ncclResetDebugInit();
  }
  if (debug_level() != rfLogOff || word_in("NCCL_DEBUG") == "VERSION") {
    const std::string banner =
        "version " + dotted(RF_VERSION_CODE) + ", in place of NCCL " + dotted(kNcclVersion);
    print(nullptr, rfLogInfo, banner.c_str());
  }
  if (!shows_warnings()) return;
  for (const std::string& remark : remarks) print(nullptr, rfLogWarn, remark.c_str());
}

void print_fatal(const char* message) {
  if (debug_level() == rfLogOff && variable("RINGFENCE_LOG") == nullptr) {
    (void)std::fprintf(stderr, "ringfence: %s\n", message);
  }
}

void warn(const std::string& message) {
  if (debug_level() != rfLogOff && shows_warnings()) print(nullptr, rfLogWarn, message.c_str());
}

}  // namespace rf::compat
