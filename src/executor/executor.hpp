// What the CPU's and the GPU's executors have in common.
#pragma once

#include <cstdint>

#include "base/deadline.hpp"
#include "executor/job.hpp"
#include "executor/programs.hpp"
#include "executor/status.hpp"

namespace rf {

/// All that it refers to outlives the executor.
struct ExecutorSetup {
  const Placement& placement;
  const Sizing& sizing;
  Links& links;
  int rank;
  double timeout_seconds;
  bool uses_windows;  ///< locators name windows, not addresses
};

class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  // Any thread may call these, also while a call runs.

  virtual Status& status() = 0;
  /// Records how this rank sees a window of the peer on `link`.
  virtual void set_window(uint32_t link, uint32_t window, const Window& mapped) = 0;
  /// Waits until this rank's calls so far are over. False if the deadline passed first.
  virtual bool quiesce(const Deadline& deadline) = 0;
  /// Makes calls whose locators are from another epoch, and that haven't begun, go through slots.
  virtual void set_window_epoch(uint32_t epoch) = 0;
};

}  // namespace rf
