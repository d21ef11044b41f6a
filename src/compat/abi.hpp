// The types of NCCL's and RCCL's binary interface. Their communicator, unique id, data types,
// operators and scalar residence are laid out as Ringfence's are, so those pass through unchanged.
#pragma once

#include <ringfence/ringfence.h>

#include <climits>
#include <cstddef>

namespace rf::compat {

/// The first release with every call that we offer. Callers guard later calls by this number.
inline constexpr int kNcclVersion = 22809;

/// Later releases add a code for timeouts, which programs built before them cannot even print.
enum class Result : int {
  Success = 0,
  DeviceError = 1,
  SystemError = 2,
  InternalError = 3,
  InvalidArgument = 4,
  InvalidUsage = 5,
  RemoteError = 6,
  InProgress = 7,
};

/// The start of ncclConfig_t, which only grows. The fields after these tune NCCL's own kernels and
/// transports, and have no meaning here.
struct NcclConfig {
  static constexpr unsigned kMagic = 0xcafebeef;
  static constexpr int kUnset = INT_MIN;

  size_t size = sizeof(NcclConfig);
  unsigned magic = kMagic;
  unsigned version = kNcclVersion;
  int blocking = kUnset;  ///< the last field until 2.17
  int cluster_size = kUnset;
  int min_blocks = kUnset;
  int max_blocks = kUnset;
};

/// The window flags that ask for nothing but ordinary collectives.
inline constexpr int kWindowSymmetric = 1;
inline constexpr int kWindowStrictOrdering = 2;

/// ncclTeam_t, of the device API.
struct Team {
  int ranks;
  int rank;
  int stride;
};

}  // namespace rf::compat

#define RF_EXPORT extern "C" RF_API

/// Exports a function under the name that profilers call after intercepting it.
#define RF_PROFILED(name) RF_EXPORT decltype(name) p##name __attribute__((alias(#name)))
