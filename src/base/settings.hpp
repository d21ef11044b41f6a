// The settings, and the one table of environment variables behind them.
#pragma once

#include <ringfence/ringfence.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rf {

inline constexpr int kMaxBlocks = 64;
inline constexpr double kMaxTimeoutSeconds = 1e7;

struct Settings {
  rfBackend_t backend = rfBackendAuto;
  rfAlgorithm_t algorithm = rfAlgoAuto;
  double timeout_seconds = 1800;
  std::optional<rfLogLevel_t> log_level;
  bool reproducible = false;
  bool peer_mapping = true;
  int max_blocks = 0;  ///< 0: the library chooses
  std::string interfaces;
  bool rdma = true;
  std::string ib_hca;  ///< for allowed_rdma_ports
  std::optional<int> ib_gid_index;
  std::optional<int> ib_traffic_class;
  bool gpu_direct = true;
  std::vector<int> node_sizes;
  std::string topology_file;
  std::string dump_directory;
  /// Knobs for tests and tuning, which are no part of the stable interface.
  std::map<std::string, uint64_t, std::less<>> knobs;

  [[nodiscard]] uint64_t knob(std::string_view key, uint64_t otherwise) const;
  /// Throws rfInvalidArgument unless it is a multiple of `unit`, from that up to `most`.
  [[nodiscard]] uint32_t sized_knob(std::string_view key, uint64_t otherwise, uint32_t unit,
                                    uint32_t most) const;

  /// Reads the environment, then `config` if there is one. A bad value throws rfInvalidArgument.
  static Settings load(const rfConfig_t* config = nullptr);
  /// Overrides what `config` sets.
  void apply(const rfConfig_t* config);
};

struct Variable {
  const char* name;
  const char* values;
  const char* fallback;
  const char* meaning;
  bool (*parse)(std::string_view value, Settings& settings);
  const char* alias = nullptr;  ///< NCCL's name, which is read when ours is unset or empty

  /// The name under which the environment sets it; `name` if it doesn't.
  [[nodiscard]] const char* spelling() const;
};

std::span<const Variable> variables();

/// A caller's config at this version's size: the fields that it lacks are zero.
rfConfig_t whole_config(const rfConfig_t* config);

}  // namespace rf
