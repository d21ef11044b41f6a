// The settings, and the one table of environment variables behind them.
#pragma once

#include <ringfence/ringfence.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/knobs.hpp"
#include "base/tuning.hpp"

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
  bool maps_across_sockets = false;  ///< over PCIe
  int max_blocks = 0;                ///< 0: the library chooses
  std::string interfaces;
  bool rdma = true;
  std::string ib_hca;  ///< for allowed_rdma_ports
  std::optional<int> ib_gid_index;
  std::optional<int> ib_traffic_class;
  bool gpu_direct = true;
  std::vector<int> node_sizes;
  std::string topology_file;
  std::string tuning_file;
  std::optional<TuningFile> tuning;  ///< only from `with_tuning`
  std::string dump_directory;
  KnobValues knobs;

  [[nodiscard]] uint64_t knob(std::string_view key, uint64_t otherwise) const;

  /// Reads the environment, then `config` if there is one. A bad value throws rfInvalidArgument.
  static Settings load(const rfConfig_t* config = nullptr);
  /// For a new communicator: also reads the tuning file, which its children then share.
  static Settings with_tuning(const rfConfig_t* config);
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
  /// From the environment. Returns nothing if all is well, and otherwise what to use instead.
  std::string read(Settings& settings) const;
};

std::span<const Variable> variables();
/// Without the blanks around it, such as the CR of a file from Windows. Empty if it is unset.
std::string_view environment_value(const char* name);

/// A caller's config at this version's size: the fields that it lacks are zero.
rfConfig_t whole_config(const rfConfig_t* config);

}  // namespace rf
