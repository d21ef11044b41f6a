// The stages of rfPutSignal, rfSignal and rfWaitSignal.
#pragma once

#include <span>

#include "executor/stage.hpp"
#include "stages/put_arguments.hpp"

namespace rf::stages {

/// Where a put goes. The caller has checked the range, and connected the peer.
struct PutTarget {
  int peer;
  uint32_t counter;
  uint64_t window = 0;
  uint64_t offset = 0;
  bool remote = false;
  SharedDoorbell* doorbell = nullptr;  ///< the peer's, if it has one on this node
};

Stage put_signal(const rfDevComm& comm, const CheckedSpan& source, uint64_t source_locator,
                 const PutTarget& target);
/// At most WaitArguments::kMostWaits, whose peers are connected.
Stage wait_signals(const rfDevComm& comm, std::span<const AwaitedSignals> waits);

}  // namespace rf::stages
