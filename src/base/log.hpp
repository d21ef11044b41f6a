// Logging, which is off until RINGFENCE_LOG or rfSetLog asks for it.
#pragma once

#include <ringfence/ringfence.h>

#include <optional>
#include <string>
#include <utility>

#include "base/text.hpp"

namespace rf {

void set_log(rfLogLevel_t level, rfLogFn sink, void* context);
/// The level from the environment, which wins over set_log's.
void override_log_level(std::optional<rfLogLevel_t> level);
bool logs(rfLogLevel_t level);
void write_log(rfLogLevel_t level, const std::string& message);

template <class... Args>
void log(rfLogLevel_t level, fmt::format_string<Args...> pattern, Args&&... args) {
  if (logs(level)) write_log(level, text(pattern, std::forward<Args>(args)...));
}

}  // namespace rf
