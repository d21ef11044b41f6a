// Picks the algorithm for a call, from a model of latency and bandwidth.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/tuning.hpp"
#include "schedule/schedule.hpp"

namespace rf {

class Picker {
 public:
  /// `forced` wins where the collective has that algorithm. `reproducible` wins over it in
  /// reductions, which are then direct. Where neither decides, `rules` win over the model.
  Picker(const Placement& placement, rfAlgorithm_t forced, bool reproducible,
         std::span<const Tuning::Rule> rules = {});

  /// A staged shape with root and variant 0. `bytes` is the call's count times its element size.
  /// The same on every rank, and a few nanoseconds: it is in the path of every call. With
  /// `rounds_once` it is direct.
  [[nodiscard]] Shape pick(Collective collective, uint64_t bytes, bool rounds_once = false) const;

 private:
  struct Table;
  std::shared_ptr<const Table> table_;
};

}  // namespace rf
