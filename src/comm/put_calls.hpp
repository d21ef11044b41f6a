// rfPutSignal, rfSignal and rfWaitSignal, as the user made them.
#pragma once

#include "comm/composite.hpp"
#include "stages/put_arguments.hpp"

namespace rf {

struct PutCall {
  [[nodiscard]] Signature signature(const Engine& engine) const;
  void plan(JobList& jobs) const;

  Collective collective = Collective::Signal;
  int peer = 0;
  int signal = 0;
  int context = 0;
  unsigned flags = 0;
  // A bare signal has none of these.
  const void* source = nullptr;
  size_t count = 0;
  rfDataType_t type = rfUint8;
  uintptr_t window = 0;
  size_t offset = 0;
};

struct WaitCall {
  [[nodiscard]] Signature signature(const Engine& engine) const;
  void plan(JobList& jobs) const;

  int count = 0;
  const rfWaitSignalDesc_t* waits = nullptr;
};

/// One stage or more, which connect the peers.
std::vector<Stage> stages_to_await(const Engine& engine,
                                   std::span<const stages::AwaitedSignals> waits);

}  // namespace rf
