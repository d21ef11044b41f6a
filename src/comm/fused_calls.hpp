// rfAllReduceRmsNorm and rfAllReduceQuantized, as the user made them.
#pragma once

#include "comm/composite.hpp"

namespace rf {

struct NormCall {
  [[nodiscard]] Signature signature(const Engine& engine) const;
  void plan(JobList& jobs) const;

  const void* send = nullptr;
  const void* residual = nullptr;
  const void* weight = nullptr;
  void* norm_out = nullptr;
  void* residual_out = nullptr;
  size_t rows = 0;
  size_t hidden = 0;
  rfDataType_t type = rfFloat32;
  const rfRmsNormConfig_t* config = nullptr;
};

struct QuantizedCall {
  [[nodiscard]] Signature signature(const Engine& engine) const;
  void plan(JobList& jobs) const;

  const void* send = nullptr;
  void* recv = nullptr;
  size_t count = 0;
  rfDataType_t type = rfFloat32;
  rfRedOp_t op = rfSum;
  int bits = 0;
};

}  // namespace rf
