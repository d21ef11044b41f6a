// A schedule as executors read it: flat, with links in place of ranks. And how a call's bytes are
// cut into chunks and tiles, which every kind of device must do alike.
#pragma once

#include <cstdint>

#include "executor/signature.hpp"
#include "schedule/step.hpp"

namespace rf {

struct alignas(8) Operand {
  Place place;
  Form form;
  uint8_t link;
  uint8_t box;  ///< on a link, how many messages of the round come before this one
  uint32_t chunk : 29;
  /// Its sender has the same message for every peer. So it writes it once, to its outbox, and the
  /// link's own slot stays empty. Outboxes count such messages; the links' credits guard them.
  bool is_shared : 1;
  /// On a network link: both ends keep this message, as it is, in that chunk of their Outputs. If
  /// both expose those, it goes from one to the other.
  bool is_result : 1;
  bool is_target : 1;
};
static_assert(sizeof(Operand) == 8);

struct alignas(8) Instruction {
  uint32_t first;  ///< the operand that starts its sources, which its targets follow
  uint32_t lag;
  uint16_t sources;
  uint16_t targets;
  uint16_t writes;  ///< the first targets, which take bytes; the rest share an outbox with those
  Action action;
};

/// The head of a block of 8-byte words. Instructions follow it, then operands.
struct alignas(8) Program {
  uint32_t steps;
  uint32_t chunks;
  uint32_t interleave;
  uint32_t most_lag;

  [[nodiscard]] RF_SHARED const Instruction* instructions() const {
    return reinterpret_cast<const Instruction*>(this + 1);
  }
  [[nodiscard]] RF_SHARED const Operand* operands() const {
    return reinterpret_cast<const Operand*>(instructions() + steps);
  }
};

struct Chunks {
  uint64_t each;  ///< bytes from one chunk to the next
  uint64_t end;   ///< where the last one is cut off

  RF_SHARED static bool splits(Collective c) {
    return c == Collective::AllReduce || c == Collective::Broadcast || c == Collective::Reduce;
  }
  /// Splits on cache lines, so that two ranks never write to one.
  RF_SHARED static uint64_t bytes_each(const Signature& call, uint32_t chunks) {
    return chunks == 1 ? call.bytes()
                       : round_up<uint64_t>(ceil_div<uint64_t>(call.bytes(), chunks), 128);
  }
  RF_SHARED static Chunks of(const Signature& call, uint64_t each) {
    return {each, splits(call.collective()) ? call.bytes() : ~uint64_t{0}};
  }

  /// How many of the `most` bytes at `offset` in a chunk exist.
  [[nodiscard]] RF_SHARED uint32_t length(uint32_t chunk, uint64_t offset, uint32_t most) const {
    const uint64_t at = chunk * each + offset;
    if (offset >= each || at >= end) return 0;
    return static_cast<uint32_t>(lesser<uint64_t>(most, lesser(each - offset, end - at)));
  }
};

/// Tile t of every chunk belongs to channel t % channels.
struct Tiles {
  uint32_t bytes;
  uint32_t channels;

  /// A call with no bytes, a barrier, has one round on the first channel.
  [[nodiscard]] RF_SHARED uint32_t rounds(uint64_t chunk_bytes, uint32_t channel) const {
    const uint64_t tiles = chunk_bytes == 0 ? 1 : ceil_div<uint64_t>(chunk_bytes, bytes);
    return static_cast<uint32_t>((tiles + channels - 1 - channel) / channels);
  }
  [[nodiscard]] RF_SHARED uint64_t offset(uint32_t round, uint32_t channel) const {
    return (uint64_t{round} * channels + channel) * bytes;
  }
};

/// The most peers that one group's sends and receives name.
inline constexpr uint32_t kMaxSendRecvPeers = 254;

}  // namespace rf
