// The types of NCCL's and RCCL's binary interface. Their communicator, unique id, data types,
// operators and scalar residence are laid out as Ringfence's are.
#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "compat/core.hpp"

namespace rf::compat {

/// Callers guard the calls of later releases by this number, and we offer few of those.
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

inline constexpr unsigned kMagic = 0xcafebeef;
inline constexpr int kUnset = INT_MIN;

/// How NCCL's structs start. They only grow, and this says how much of one the caller has.
struct Versioned {
  size_t size = 0;
  unsigned magic = 0;
  unsigned version = 0;
};

/// Copies as much as the caller has. False unless that is `least` bytes, with that magic.
template <class Struct>
bool read_versioned(const Struct* given, size_t least, unsigned magic, Struct& known) {
  if (given == nullptr || given->head.size < least || given->head.magic != magic) return false;
  std::memcpy(&known, given, std::min(given->head.size, sizeof known));
  return true;
}

/// The start of ncclConfig_t. The fields after these tune NCCL's own kernels and transports, and
/// have no meaning here.
struct NcclConfig {
  Versioned head;
  int blocking = kUnset;  ///< the last field until 2.17
  int cluster_size = kUnset;
  int min_blocks = kUnset;
  int max_blocks = kUnset;
};

/// ncclCollConfig_t.
struct CallConfig {
  Versioned head;
  const void* extensions = nullptr;
  int min_blocks = kUnset;
  int max_blocks = kUnset;
  int multicast_blocks = kUnset;
  int cluster_size = kUnset;
  const char* algorithms = nullptr;
  int force_algorithms = 1;
  int block_policy = kUnset;
  uint64_t profiler_tag = 0;
  void* launch_event = nullptr;
};

/// ncclSimInfo_t.
struct SimInfo {
  static constexpr unsigned kItsMagic = 0x74685283;

  Versioned head;
  float microseconds = -1;
};

/// The start of ncclCommProperties_t. In the fields that it gains, zero says "not supported".
struct Properties {
  Versioned head;
  int rank = 0;
  int ranks = 0;
  int device = 0;
  int system_device = 0;  ///< as NVML counts
  bool device_api = false;
  bool multicast = false;
  int gin_type = 0;
  int teams = 0;  ///< of ranks that reach each other's memory
  bool one_sided = false;
  int railed_gin_type = 0;
  uint64_t id = 0;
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
