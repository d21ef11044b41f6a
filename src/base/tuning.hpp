// What `ringfence tune` has found, and the file that holds it. docs/tuning.md has the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types.hpp"

namespace rf {

/// Replaces the library's own choices, for one kind of communicator.
struct Tuning {
  struct Group {
    int ranks = 0;
    int nodes = 0;
    int gpus = 0;  ///< 0 for CPU ranks
    bool peer_mapping = true;

    bool operator==(const Group&) const = default;
    /// "8 ranks on 8 GPUs in 1 node"
    [[nodiscard]] std::string describe() const;
  };
  /// For calls whose count, in bytes, is in that range. Its ends are 0 or powers of two.
  struct Rule {
    Collective collective = Collective::AllReduce;
    uint64_t above = 0;
    uint64_t up_to = 0;
    rfAlgorithm_t algorithm = rfAlgoDirect;
    bool eager = false;

    [[nodiscard]] bool covers(Collective call, uint64_t bytes) const {
      return call == collective && bytes > above && bytes <= up_to;
    }
  };

  Group group;
  std::optional<uint64_t> blocks{};
  std::optional<uint64_t> packet_limit{};  ///< these two are as in Sizing
  std::optional<uint64_t> step_bytes{};
  std::vector<Rule> rules{};
};

struct TuningFile {
  std::string cpu;  ///< the machine's models
  std::string gpu;  ///< empty if only CPU ranks were tuned
  std::vector<Tuning> tunings;
};

/// A file that is unreadable, malformed or of a later format throws rfInvalidArgument.
TuningFile read_tuning_file(const std::string& path);
std::string tuning_json(const TuningFile& file);

}  // namespace rf
