#include "compat/settings.hpp"

#include <algorithm>
#include <exception>
#include <mutex>

#include "compat/conf_files.hpp"
#include "compat/environment.hpp"
#include "compat/errors.hpp"
#include "compat/log.hpp"

namespace rf::compat {
namespace {

void start() {
  std::vector<std::string> remarks = load_conf_files();
  if (const std::string ignored = ignored_variables(); !ignored.empty()) {
    remarks.push_back("these variables are set, and ignored: " + ignored);
  }
  start_logging(remarks);
}

}  // namespace

Result make_config(const NcclConfig* given, bool non_blocking, rfConfig_t& config) noexcept try {
  static std::once_flag started;
  std::call_once(started, start);

  NcclConfig known;
  if (given != nullptr &&
      !read_versioned(given, offsetof(NcclConfig, cluster_size), kMagic, known)) {
    return refuse(Result::InvalidArgument,
                  {"config isn't initialized; start from NCCL_CONFIG_INITIALIZER"});
  }
  if (known.blocking != kUnset && known.blocking != 0 && known.blocking != 1) {
    return refuse(Result::InvalidArgument, {"config.blocking must be 0 or 1"});
  }
  if (known.max_blocks != kUnset && known.max_blocks <= 0) {
    return refuse(Result::InvalidArgument, {"config.maxCTAs must be at least 1"});
  }
  config = RF_CONFIG_INITIALIZER;
  config.nonBlocking = (known.blocking == kUnset ? non_blocking : known.blocking == 0) ? 1 : 0;
  config.maxBlocks = std::clamp(known.max_blocks, 0, kMostBlocks);
  const std::string problem = apply_environment(config);
  if (problem.empty()) return Result::Success;
  print_fatal(problem.c_str());
  return refuse(Result::InvalidArgument, {problem});
} catch (const std::exception& error) {
  return refuse(Result::SystemError, {"reading NCCL's settings failed: ", error.what()});
}

}  // namespace rf::compat
