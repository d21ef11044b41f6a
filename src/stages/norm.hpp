// The stages of rfAllReduceRmsNorm.
#pragma once

#include <optional>

#include "executor/sizing.hpp"
#include "executor/stage.hpp"

namespace rf::stages {

/// Some rows of a call.
struct Norm {
  CheckedSpan send;
  CheckedSpan residual;
  CheckedSpan weight;
  CheckedSpan norm_out;
  CheckedSpan residual_out;
  rfDataType_t type;
  uint32_t rows;
  uint32_t hidden;
  float epsilon;
  float bias;

  [[nodiscard]] Norm part(uint32_t first_row, uint32_t its_rows) const;
};

/// The whole call as one kernel, with its header, for GPUs of one node whose links carry packets.
/// Empty if a row is too long for it.
std::optional<Stage> fused_norm(const Norm& norm, uint32_t rank, uint32_t ranks,
                                const Sizing& sizing);

// Elsewhere these two go around an all-reduce of float32 `sums`, which is then rounded only once.
Stage widen(const Norm& norm, const CheckedSpan& sums);
Stage normalize(const Norm& norm, const CheckedSpan& sums);

}  // namespace rf::stages
