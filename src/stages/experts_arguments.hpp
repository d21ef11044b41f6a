// The memory of dispatch and combine, and what their stages are given.
//
// A rank's window is two banks, which exchanges use in turn. No rank ends an exchange before all
// have sent in it, which they do only after ending the one before. So a bank is free again two
// exchanges later, and a send half waits for nobody.
//
// For a dispatch a bank holds the rank's outbox, which its node reads: a count for each expert, a
// TokenSlot for each choice of each token, and the tokens. Mirrors of other nodes' outboxes follow.
// Each of those is on one rank of this node, its gateway, and gets only the tokens for this node.
// For a combine it then holds a row for each TokenSlot, which the expert's rank writes, and the
// rows that wait for the network. The two share no bytes, since a peer that is in the wrong call
// writes before the calls are compared.
#pragma once

#include "stages/put_arguments.hpp"

namespace rf::stages {

inline constexpr uint32_t kMaxExperts = 4096;
inline constexpr uint32_t kMaxTopK = 32;  ///< a lane takes each
inline constexpr uint32_t kValuesPerScale = 128;

struct TokenSlot {
  int32_t expert;
  uint32_t ordinal;  ///< among this rank's slots with that expert
  float weight;
};

/// Ends a combined row.
struct alignas(16) RowStamp {
  uint32_t exchange;  ///< the combine's number
  uint32_t dispatch;  ///< that of the sender's handle
  uint32_t check;     ///< tells it from what the memory held before
  float value;

  static constexpr uint32_t kCheck = 0xfff7c0de;
};

/// Starts the user's handle. A word for each slot follows, and then an origin for each row. Nothing
/// in it is trusted, since the user holds it.
struct HandleHeader {
  /// A slot's word is the row, if this rank has its expert. Else it is this, less 1 more than the
  /// expert's rank.
  static constexpr int32_t kNoExpert = -1;

  uint64_t window;  ///< of the experts
  uint32_t dispatch;
  uint32_t tokens;
  uint32_t rows;
  uint32_t reserved;
};

struct ExpertsLayout {
  uint32_t experts;
  uint32_t per_rank;  ///< the last ranks may have fewer
  uint32_t top_k;
  uint32_t hidden;
  uint32_t max_tokens;
  uint32_t row_stride;
  uint64_t slots_at;  ///< in an outbox, after its counts and then the number of its tokens
  uint64_t rows_at;
  uint64_t returns_at;  ///< in a bank, after the outboxes
  uint64_t bank_bytes;

  [[nodiscard]] RF_SHARED uint32_t slots() const { return max_tokens * top_k; }
  [[nodiscard]] RF_SHARED uint32_t scales() const { return ceil_div(hidden, kValuesPerScale); }
  /// Where a row's scales or its stamp start, after elements of that size.
  [[nodiscard]] RF_SHARED uint32_t tail_at(uint32_t size) const {
    return round_up(hidden * size, 16U);
  }
};

/// How this rank reaches another, in the first bank.
struct ExpertsRoute {
  std::byte* memory;        ///< null on another node
  const std::byte* outbox;  ///< or its mirror on this node
  uint64_t locator;         ///< of its memory, for the network
  uint64_t mirror;          ///< the locator of this rank's mirror on its node
  int32_t gateway;          ///< which holds that; -1 on this node
  bool is_gateway;
};

/// In the device's memory, so that graphs replay.
struct ExpertsTurn {
  uint32_t exchanges;  ///< that have ended
  uint32_t tokens;     ///< of the latest half
  uint64_t pending;    ///< the Signature::kind of a send half that awaits its receive half, or 0
};

/// They go on from protocol::Misuse. `offset` is the token, if there is one.
enum class ExpertsMisuse : uint32_t {
  BadExpert = 64,  ///< `bytes` is the index, and `limit` the experts
  NoRoom,          ///< the peer's token would be row `bytes`, of `limit`
  OutOfTurn,       ///< `offset` is 1 in a send half
  ForeignHandle,
  HandleTokens,  ///< `bytes` are the handle's, and `limit` the call's
  HandleRows,    ///< the same
  StaleRow,  ///< the peer's row is of dispatch `bytes`, or 0 if none came; the handle is of `limit`
};

struct Exchange {
  kernels::StageFrame frame;
  rfDevComm comm;
  ExpertsLayout layout;
  const ExpertsRoute* routes;  ///< by rank
  ExpertsTurn* turn;
  std::byte* memory;  ///< this rank's banks
  uint64_t window;
  uint64_t kind;     ///< of the call's signature
  uint32_t counter;  ///< for signals between nodes
  bool spans_nodes;

  rfDataType_t type;
  uint32_t tokens;
  uint32_t rows;
  bool aligned;       ///< as in NormArguments
  bool wide_indices;  ///< they are int64
  const std::byte* input;
  std::byte* output;
  const float* weights;
  const void* indices;
  const float* input_floats;  ///< a dispatch's scales, or a combine's values
  float* output_floats;
  float* output_weights;
  int32_t* counts;
  HandleHeader* handle;

  [[nodiscard]] RF_SHARED uint32_t row_bytes() const { return layout.hidden * size_of(type); }
  [[nodiscard]] RF_SHARED uint32_t tail_at() const { return layout.tail_at(size_of(type)); }
  [[nodiscard]] RF_SHARED uint32_t scale_bytes() const {
    return size_of(type) == 1 ? layout.scales() * static_cast<uint32_t>(sizeof(float)) : 0;
  }
  [[nodiscard]] RF_SHARED int32_t* handle_slots() const {
    return reinterpret_cast<int32_t*>(handle + 1);
  }
  /// A row's sender times the layout's slots, plus its slot.
  [[nodiscard]] RF_SHARED uint32_t* handle_origins() const {
    return reinterpret_cast<uint32_t*>(handle_slots() + layout.slots());
  }
};

}  // namespace rf::stages
