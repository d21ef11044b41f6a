#include "compat/settings.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "compat/errors.hpp"

namespace rf::compat {
namespace {

constexpr int kMostBlocks = 64;

/// Null if it is unset or blank.
const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && value[std::strspn(value, " \t\r\n")] != '\0' ? value : nullptr;
}

}  // namespace

Result make_config(const NcclConfig* given, rfConfig_t& config) {
  config = RF_CONFIG_INITIALIZER;
  if (variable("RINGFENCE_SOCKET_IFNAME") == nullptr) {
    config.interfaces = variable("NCCL_SOCKET_IFNAME");
  }
  if (given == nullptr) return Result::Success;

  // A caller built against an old release has a shorter struct, so copy no more than it has.
  NcclConfig known;
  const bool fits = given->size >= offsetof(NcclConfig, cluster_size);
  if (fits) std::memcpy(&known, given, std::min(given->size, sizeof known));
  if (!fits || known.magic != NcclConfig::kMagic) {
    return refuse(Result::InvalidArgument,
                  {"config isn't initialized; start from NCCL_CONFIG_INITIALIZER"});
  }
  if (known.blocking != NcclConfig::kUnset && known.blocking != 0 && known.blocking != 1) {
    return refuse(Result::InvalidArgument, {"config.blocking must be 0 or 1"});
  }
  config.nonBlocking = known.blocking == 0 ? 1 : 0;
  if (known.max_blocks != NcclConfig::kUnset) {
    if (known.max_blocks <= 0) {
      return refuse(Result::InvalidArgument, {"config.maxCTAs must be at least 1"});
    }
    config.maxBlocks = std::min(known.max_blocks, kMostBlocks);
  }
  return Result::Success;
}

}  // namespace rf::compat
