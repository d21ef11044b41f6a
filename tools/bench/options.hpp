// The command line.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "cases.hpp"

namespace rf::bench {

/// The exit statuses, but for 0.
inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;
inline constexpr int kWrongResult = 3;

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The most ranks that the benchmark starts itself, and that one process drives.
inline constexpr int kMaxLocalRanks = kMaxNodeRanks;

enum class Format : uint8_t { Table, Csv, Json };
enum class Blocking : uint8_t { No, AndAlign, Alone };
enum class Registration : uint8_t { None, Local, Symmetric };

/// The calls that NCCL lacks. Each is timed against what would stand in its place.
enum class Workload : uint8_t { Norm, Quantized, Put, DeviceAllReduce, Experts };
inline constexpr std::array kWorkloadNames{"all_reduce_rms_norm", "all_reduce_quantized", "put",
                                           "device_all_reduce", "experts"};

struct Options {
  std::optional<Workload> workload;  ///< in place of `operations`
  std::vector<int> hidden;
  std::vector<int> rows;
  std::vector<int> bits;
  int experts = 256;
  int top_k = 8;

  std::vector<size_t> sizes;
  std::vector<Operation> operations;
  std::vector<rfDataType_t> types;
  std::vector<Op> ops;
  std::vector<rfAlgorithm_t> algorithms;
  std::vector<bool> in_place;
  std::optional<int> root;   ///< empty: each in turn
  int ranks = 0;             ///< 0: not given
  int ranks_per_thread = 0;  ///< likewise
  int threads = 0;           ///< in each process; likewise
  int iterations = 20;
  int warmups = 1;
  int checks = 1;
  int replays = 0;  ///< 0: no graph
  int repeats = 5;
  int repeat_ms = 100;  ///< 0: no bound
  int creations = 0;
  std::optional<int> suite;  ///< its seed
  Registration registration = Registration::None;
  Blocking blocking = Blocking::No;  ///< whether each call is waited for
  Format format = Format::Table;
  std::string backend;
  std::string against;

  [[nodiscard]] bool against_mpi() const { return against == "mpi"; }
  [[nodiscard]] int ranks_per_process() const {
    return std::max(ranks_per_thread, 1) * std::max(threads, 1);
  }
  [[nodiscard]] size_t largest_size() const;
  /// Every case that has a row on that many ranks. Throws UsageError if there is none.
  [[nodiscard]] std::vector<Case> cases(int total_ranks) const;
};

/// From "8", "64K" or "1.5G". Throws UsageError, which names `flag`.
size_t size_in_bytes(const char* flag, std::string_view word);

/// Empty if it only printed help. Throws UsageError.
std::optional<Options> parse_options(int argc, const char* const* argv);

}  // namespace rf::bench
