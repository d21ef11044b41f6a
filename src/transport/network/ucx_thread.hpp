// UCX's own thread, which accepts its connections. UCX aborts the process if it cannot start it.
#pragma once

#include <functional>

#include "bootstrap/poller.hpp"
#include "transport/network/ucx_library.hpp"

namespace rf {

/// Keeps that thread running.
class UcxThread {
 public:
  /// Throws, naming the limit, if there is no room for the thread. The ranks of a host share their
  /// limit on threads, so each keeps its place taken during `barrier`, and none may start another
  /// thread until all have made their UcxThread.
  explicit UcxThread(const std::function<void()>& barrier);
  UcxThread(const UcxThread&) = delete;
  UcxThread& operator=(const UcxThread&) = delete;
  ~UcxThread();

 private:
  UcxInUse in_use_;
  Doorbell watched_;  ///< never rung: the thread runs while it has a descriptor to watch
};

}  // namespace rf
