#include "base/log.hpp"

#include <atomic>
#include <cstdio>
#include <mutex>

namespace rf {
namespace {

constexpr int kNoOverride = -1;

// The levels order nothing else, so they are relaxed.
std::atomic<int> asked_level{rfLogOff};
std::atomic<int> overriding_level{kNoOverride};

std::mutex sink_mutex;
rfLogFn current_sink = nullptr;
void* current_context = nullptr;

}  // namespace

void set_log(rfLogLevel_t level, rfLogFn sink, void* context) {
  const std::scoped_lock lock(sink_mutex);
  current_sink = sink;
  current_context = context;
  asked_level.store(level, std::memory_order_relaxed);
}

void override_log_level(std::optional<rfLogLevel_t> level) {
  overriding_level.store(level ? *level : kNoOverride, std::memory_order_relaxed);
}

bool logs(rfLogLevel_t level) {
  const int overriding = overriding_level.load(std::memory_order_relaxed);
  return level <=
         (overriding == kNoOverride ? asked_level.load(std::memory_order_relaxed) : overriding);
}

void write_log(rfLogLevel_t level, const std::string& message) {
  const std::scoped_lock lock(sink_mutex);
  if (current_sink != nullptr) {
    current_sink(current_context, level, message.c_str());
    return;
  }
  const char* label = level == rfLogWarn ? "warning: " : "";
  (void)std::fprintf(stderr, "ringfence: %s%s\n", label, message.c_str());
}

}  // namespace rf
