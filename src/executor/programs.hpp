// Turns schedules into programs, each at its first use, and decides how a message is cut for them.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "executor/program.hpp"
#include "executor/sizing.hpp"
#include "schedule/schedule.hpp"
#include "transport/links.hpp"

namespace rf {

/// The variants of a program, one after another.
struct Code {
  std::vector<uint64_t> words;
  uint32_t words_each = 0;
  uint32_t variants = 0;
  const uint64_t* on_device = nullptr;  ///< once a GPU's executor has copied it there

  [[nodiscard]] const Program& variant(uint32_t channel) const {
    return *reinterpret_cast<const Program*>(&words[size_t{channel % variants} * words_each]);
  }
};

/// All that one Shape may run as.
struct Routine {
  Code staged;
  Code zero_copy;  ///< empty on one node unless the shape is direct
  Code packets;    ///< a single round; empty unless every rank of this node can run it as packets
  /// The most messages that any link on this node carries in a round of `packets`.
  uint32_t boxes = 0;
  bool sends_first = false;  ///< to another node, before it receives from one
};

/// For each rank, which of its messages to this one go through its outbox. Empty if none may.
using SharedMessages = std::vector<std::vector<bool>>;

class Programs {
 public:
  /// `reach` is Staged if this node's ranks cannot reach each other's buffers.
  Programs(const Placement& placement, const Links& links, int rank, const Sizing& sizing,
           Reach reach, bool outboxes)
      : placement_(placement),
        links_(links),
        rank_(rank),
        sizing_(sizing),
        reach_(reach),
        outboxes_(outboxes) {}

  /// The reference stays valid.
  Routine& get(const Shape& shape);
  /// These are for the staged program. Every rank gets the same answers.
  [[nodiscard]] uint64_t longest_tile(const Shape& shape, rfDataType_t type) const;
  [[nodiscard]] Tiles tiles(const Shape& shape, rfDataType_t type, uint64_t chunk_bytes) const;

 private:
  [[nodiscard]] Routine make(const Shape& shape) const;
  [[nodiscard]] Code compile(const std::vector<Schedule>& variants, Collective collective,
                             const SharedMessages& shared = {}) const;

  const Placement& placement_;
  const Links& links_;
  int rank_;
  const Sizing& sizing_;
  Reach reach_;
  bool outboxes_;
  std::map<Shape, Routine> routines_;
};

}  // namespace rf
