// The words that schedules are written in, and the order in which every executor runs them.
#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace rf {

/// Messages that a link holds before its sender has to wait.
inline constexpr uint32_t kSlotsPerLink = 4;
/// The most sources, and the most targets, of one step.
inline constexpr uint32_t kMaxStepRefs = 72;
/// The most peers that one rank's schedules name.
inline constexpr uint32_t kMaxLinks = 128;

enum class Place : uint8_t {
  Input,       ///< this rank's send buffer; only a source
  Output,      ///< this rank's receive buffer; only a target
  Link,        ///< the next message from, or to, `peer`: the step waits for it, or for room
  PeerInput,   ///< the send buffer of `peer`; only a source
  PeerOutput,  ///< the receive buffer of `peer`; as a source it first waits for a Token
  Token,       ///< a message without data to `peer`; only a target, and not of a Copy
};

/// One chunk, somewhere.
struct Ref {
  Place place = Place::Input;
  Form form = Form::Raw;
  int32_t peer = -1;
  /// Its position in the buffer. On a link, the chunk whose length the message has.
  uint32_t chunk = 0;
};

enum class Action : uint8_t {
  Copy,    ///< source i goes to target i
  Spread,  ///< the one source goes to every target
  Reduce,  ///< the sources are combined in their order, and that goes to every target
  Finish,  ///< a Reduce that completes the result, so an average is divided
};

/// Chunks are cut into tiles, and a round takes one tile of each through the whole schedule.
/// Rounds overlap. An executor runs, with `width` being the schedule's interleave:
///
///     for (now = 0; now < pipeline_steps(rounds, width, most lag); ++now)
///       for (step : steps)
///         for (round in rounds_in_pipeline_step(now, step.lag, rounds, width)) run(step, round);
///
/// Steps start in that order and their messages keep it, but a GPU overlaps their memory accesses.
/// So one step may depend on another only through messages.
struct Rounds {
  uint32_t begin;
  uint32_t end;
};

RF_SHARED constexpr uint32_t pipeline_steps(uint32_t rounds, uint32_t width, uint32_t most_lag) {
  return rounds == 0 ? 0 : ceil_div(rounds, width) + most_lag;
}

RF_SHARED constexpr Rounds rounds_in_pipeline_step(uint32_t pipeline_step, uint32_t lag,
                                                   uint32_t rounds, uint32_t width) {
  if (pipeline_step < lag) return {0, 0};
  const uint32_t begin = lesser((pipeline_step - lag) * width, rounds);
  return {begin, lesser(begin + width, rounds)};
}

}  // namespace rf
