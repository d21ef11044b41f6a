// Puts, signals and waits that the host has asked for, for kernels and the CPU alike.
#pragma once

#include <ringfence/device/protocol.h>

#include "executor/gpu/work.hpp"
#include "platform/side.hpp"

namespace rf::stages {

namespace protocol = ringfence::detail;

struct PutArguments {
  kernels::StageFrame frame;
  rfDevComm comm;
  const std::byte* source;
  uint64_t source_locator;  ///< for a peer on another node
  uint64_t bytes;           ///< 0 for a bare signal, which has no window
  uint64_t window;
  uint64_t offset;
  int32_t peer;
  uint32_t counter;
};

struct AwaitedSignals {
  int32_t peer;
  uint32_t counter;
  uint32_t count;
};

struct WaitArguments {
  static constexpr uint32_t kMostWaits = 64;
  kernels::StageFrame frame;
  rfDevComm comm;
  uint32_t count;
  AwaitedSignals waits[kMostWaits];  // NOLINT(modernize-avoid-c-arrays): a kernel reads it
};

}  // namespace rf::stages

namespace rf::RF_SIDE {

namespace protocol = ringfence::detail;

/// The peer's part of a window as the call runs, which in a graph may be after the window's end.
/// The rank has then failed, and the part has no bytes. `window` is a handle that had a row.
RF_SIDE_INLINE protocol::Part find_part(const rfDevComm& comm, uint64_t window, int peer) {
  const protocol::Part& part = comm.parts[window % protocol::kHandleSlots * comm.ranks + peer];
  const protocol::Part found{part.base, part.bytes, protocol::load_relaxed(&part.window),
                             part.locator, part.route};
  if (found.window == window) return found;
  protocol::violate(comm, protocol::Misuse::NoWindow, peer, window);
  return {};
}

/// After a fence, for a part that isn't mapped.
RF_SIDE_INLINE void request_put(const stages::PutArguments& put, const protocol::Part& part) {
  protocol::request_put(put.comm, put.peer, put.source_locator, part.locator + put.offset,
                        put.bytes, part.route);
}

}  // namespace rf::RF_SIDE
