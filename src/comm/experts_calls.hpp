// rfDispatch and rfCombine, as the user made them.
#pragma once

#include "comm/composite.hpp"

namespace rf {

struct DispatchCall {
  [[nodiscard]] Signature signature(const Engine& engine) const;
  void plan(JobList& jobs) const;

  const rfDispatchArgs_t* args = nullptr;
  int halves = 0;
  uintptr_t experts = 0;
};

struct CombineCall {
  [[nodiscard]] Signature signature(const Engine& engine) const;
  void plan(JobList& jobs) const;

  const rfCombineArgs_t* args = nullptr;
  int halves = 0;
  uintptr_t experts = 0;
};

}  // namespace rf
