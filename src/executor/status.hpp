// The host memory through which an executor and the watchdog talk while calls run.
#pragma once

#include <ringfence/device/handle.h>

#include <cstdint>

#include "executor/signature.hpp"

namespace rf {

enum class Fault : uint32_t {
  None,
  Stopped,    ///< the watchdog asked for it
  Mismatch,   ///< `theirs` is the peer's signature
  Timeout,    ///< `peer` is the rank waited for, or -1 for an earlier call of this rank
  PeerQuit,   ///< the peer has failed, and will say why
  BadBuffer,  ///< the peer's locator lies in no window
  Closed,     ///< a graph ran while the communicator was suspended, or after its end
};

struct FaultReport {
  Fault fault = Fault::None;
  int32_t peer = -1;
  uint64_t call = 0;  ///< counted from 1; for a send or a receive, with that peer
  Signature mine;
  Signature theirs;
};

struct Status {
  /// A wait that has lasted this long keeps saying so in `stalls`.
  static constexpr uint32_t kStallMs = ringfence::detail::kStallMs;
  static constexpr uint32_t kStalls = ringfence::detail::kStalls;

  alignas(64) uint32_t stop = 0;      ///< set by the watchdog: every wait ends
  uint32_t hold = 0;                  ///< while it is set, a failed call doesn't end
  alignas(64) uint32_t reported = 0;  ///< released once `report` is written, which happens once
  FaultReport report;
  ringfence::detail::Violation violation{};  ///< if it has a kind, it is the report
  /// Milliseconds waited, above the peer's rank. The watchdog clears them as it reads.
  uint64_t stalls[kStalls] = {};  // NOLINT(modernize-avoid-c-arrays): kernels write it
  /// The call that stalled last: 1 above its number, then its signature. It is only ever shown.
  uint64_t stalled[3] = {};  // NOLINT(modernize-avoid-c-arrays): the same

  RF_SHARED static constexpr uint64_t stall(uint64_t milliseconds, int peer) {
    return milliseconds << 24 | static_cast<uint32_t>(peer);
  }
  /// For waits on the host. It orders nothing.
  void record_stall(double milliseconds, int peer) {
    __atomic_store_n(&stalls[peer % kStalls], stall(static_cast<uint64_t>(milliseconds), peer),
                     __ATOMIC_RELAXED);
  }
  void record_stalled(uint64_t call, const Signature& signature) {
    __atomic_store_n(&stalled[2], signature.kind, __ATOMIC_RELAXED);
    __atomic_store_n(&stalled[1], signature.count, __ATOMIC_RELAXED);
    __atomic_store_n(&stalled[0], call + 1, __ATOMIC_RELAXED);
  }
  static constexpr uint64_t stall_ms(uint64_t stall) { return stall >> 24; }
  static constexpr int stall_peer(uint64_t stall) { return static_cast<int>(stall & 0xffffff); }
};

}  // namespace rf
