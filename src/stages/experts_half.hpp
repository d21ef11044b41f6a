// What one thread does in a half of a dispatch or a combine, for kernels and the CPU alike: every
// check, address and request. The loops around it, which move the rows, are each side's own.
#pragma once

#include "stages/experts_arguments.hpp"

namespace rf::RF_SIDE {

using stages::Exchange;
using stages::ExpertsMisuse;
using stages::HandleHeader;
using stages::RowStamp;
using stages::TokenSlot;

class Half {
 public:
  /// A row on its way back to its token's rank.
  struct Return {
    std::byte* at = nullptr;  ///< null if it stays here
    int peer = 0;
    uint32_t slot = 0;
  };
  /// One expert's output for a token.
  struct Term {
    const std::byte* row = nullptr;  ///< null if there is none
    float weight = 0;
  };

  /// For a rank that hasn't failed. If the half isn't `allowed`, it now has.
  RF_SIDE_INLINE Half(const Exchange& exchange, bool sends) : x_(exchange), sends_(sends) {
    if (find_part(x_.comm, x_.window, rank()).bytes == 0) return;
    number_ = x_.turn->exchanges + 1;
    allowed_ =
        sends ? x_.turn->pending == 0 : x_.turn->pending == x_.kind && x_.turn->tokens == x_.tokens;
    if (!allowed_) refuse(ExpertsMisuse::OutOfTurn, rank(), sends ? 1 : 0);
  }

  [[nodiscard]] RF_SIDE_INLINE bool allowed() const { return allowed_; }
  [[nodiscard]] RF_SIDE_INLINE int rank() const { return x_.comm.rank; }
  /// Once all threads are through.
  RF_SIDE_INLINE void end() const {
    *x_.turn = {sends_ ? number_ - 1 : number_, x_.tokens, sends_ ? x_.kind : 0};
  }

  // ---- A dispatch's send half ----

  /// Any other value than an expert's is -1, or fails the rank in `fill_slot`.
  [[nodiscard]] RF_SIDE_INLINE int64_t index_at(uint32_t slot) const {
    return x_.wide_indices ? static_cast<const int64_t*>(x_.indices)[slot]
                           : static_cast<const int32_t*>(x_.indices)[slot];
  }
  [[nodiscard]] RF_SIDE_INLINE uint32_t* own_counts() const {
    return reinterpret_cast<uint32_t*>(own());
  }
  [[nodiscard]] RF_SIDE_INLINE TokenSlot* own_slots() const {
    return reinterpret_cast<TokenSlot*>(own() + x_.layout.slots_at);
  }
  [[nodiscard]] RF_SIDE_INLINE std::byte* own_token(uint32_t token) const {
    return own() + token_at(token);
  }

  /// All but its ordinal. Returns the gateway that the token must reach for it, or -1.
  RF_SIDE_INLINE int fill_slot(uint32_t slot) const {
    int64_t expert = index_at(slot);
    if (expert < -1 || expert >= x_.layout.experts) {
      refuse(ExpertsMisuse::BadExpert, rank(), slot / x_.layout.top_k, expert, x_.layout.experts);
      expert = -1;
    }
    own_slots()[slot].expert = static_cast<int32_t>(expert);
    own_slots()[slot].weight = weight_at(slot);
    return expert < 0 || !x_.spans_nodes ? -1
                                         : x_.routes[rank_of(static_cast<int32_t>(expert))].gateway;
  }

  /// After a fence.
  RF_SIDE_INLINE void put_token(uint32_t token, int gateway) const {
    put_to_mirror(gateway, token_at(token), x_.tail_at() + x_.scale_bytes());
  }

  /// After a fence and all tokens. A rank that isn't a gateway gets nothing.
  RF_SIDE_INLINE void put_routing(int peer) const {
    if (!x_.routes[peer].is_gateway) return;
    put_to_mirror(peer, 0,
                  x_.layout.slots_at + uint64_t{x_.tokens} * x_.layout.top_k * sizeof(TokenSlot));
    signal_end(peer);
  }

  // ---- A dispatch's receive half ----

  [[nodiscard]] RF_SIDE_INLINE uint32_t first_expert() const { return rank() * x_.layout.per_rank; }
  [[nodiscard]] RF_SIDE_INLINE uint32_t local_experts() const {
    return lesser(x_.layout.per_rank,
                  x_.layout.experts - lesser(first_expert(), x_.layout.experts));
  }
  /// The output is made of runs of rows: for each local expert, one from each sender.
  [[nodiscard]] RF_SIDE_INLINE uint32_t runs() const { return local_experts() * x_.comm.ranks; }
  [[nodiscard]] RF_SIDE_INLINE uint32_t rows_in_run(uint32_t run) const {
    return counts_of(run % x_.comm.ranks)[first_expert() + run / x_.comm.ranks];
  }
  [[nodiscard]] RF_SIDE_INLINE uint32_t tokens_of(uint32_t sender) const {
    return lesser(counts_of(sender)[x_.layout.experts], x_.layout.max_tokens);
  }
  [[nodiscard]] RF_SIDE_INLINE const std::byte* token_of(uint32_t sender, uint32_t token) const {
    return outbox_of(sender) + token_at(token);
  }

  /// Records a sender's slot, and returns its row here, or -1. `starts` has each run's first row.
  RF_SIDE_INLINE int32_t take_slot(uint32_t sender, uint32_t slot, const uint32_t* starts) const {
    const TokenSlot choice =
        reinterpret_cast<const TokenSlot*>(outbox_of(sender) + x_.layout.slots_at)[slot];
    const uint32_t local = choice.expert - first_expert();
    const bool own = static_cast<int>(sender) == rank();
    if (local >= local_experts()) {
      if (own) {
        x_.handle_slots()[slot] =
            HandleHeader::kNoExpert - (choice.expert < 0 ? 0 : 1 + rank_of(choice.expert));
      }
      return -1;
    }
    const uint32_t row = starts[local * x_.comm.ranks + sender] + choice.ordinal;
    if (row >= x_.rows) {
      refuse(ExpertsMisuse::NoRoom, static_cast<int>(sender), slot / x_.layout.top_k, row, x_.rows);
      return -1;
    }
    if (own) x_.handle_slots()[slot] = static_cast<int32_t>(row);
    x_.handle_origins()[row] = sender * x_.layout.slots() + slot;
    if (x_.output_weights != nullptr) x_.output_weights[row] = choice.weight;
    return static_cast<int32_t>(row);
  }

  /// `starts` ends with the number of rows.
  RF_SIDE_INLINE void write_count(uint32_t local, const uint32_t* starts) const {
    const uint32_t ranks = x_.comm.ranks;
    x_.counts[local] = static_cast<int32_t>(starts[(local + 1) * ranks] - starts[local * ranks]);
  }
  RF_SIDE_INLINE void write_handle(uint32_t rows) const {
    *x_.handle = {x_.window, number_, x_.tokens, rows, 0};
  }

  // ---- A combine's send half ----

  /// Both halves of a combine start with it. False if the rank has failed.
  RF_SIDE_INLINE bool open_handle() {
    if (!allowed_) return false;
    header_ = *x_.handle;
    allowed_ =
        header_.window == x_.window && header_.tokens == x_.tokens && header_.rows <= x_.rows;
    if (allowed_) return true;
    const bool tokens = header_.tokens != x_.tokens;
    refuse(header_.window != x_.window ? ExpertsMisuse::ForeignHandle
           : tokens                    ? ExpertsMisuse::HandleTokens
                                       : ExpertsMisuse::HandleRows,
           rank(), 0, tokens ? header_.tokens : header_.rows, tokens ? x_.tokens : x_.rows);
    return false;
  }
  [[nodiscard]] RF_SIDE_INLINE uint32_t rows() const { return header_.rows; }

  [[nodiscard]] RF_SIDE_INLINE Return return_of(uint32_t row) const {
    const uint32_t origin = x_.handle_origins()[row];
    const uint32_t peer = origin / x_.layout.slots();
    const uint32_t slot = origin % x_.layout.slots();
    if (peer >= static_cast<uint32_t>(x_.comm.ranks)) {
      refuse(ExpertsMisuse::ForeignHandle, rank());
      return {};
    }
    if (static_cast<int>(peer) == rank()) return {};
    std::byte* memory = x_.routes[peer].memory;
    return {memory != nullptr ? memory + bank() + row_at(slot) : own() + waiting_at(row),
            static_cast<int>(peer), slot};
  }
  RF_SIDE_INLINE void stamp(const Return& back, uint32_t row) const {
    *reinterpret_cast<RowStamp*>(back.at + x_.tail_at()) = {number_, header_.dispatch,
                                                            RowStamp::kCheck, value_at(row)};
  }
  [[nodiscard]] RF_SIDE_INLINE bool is_remote(int peer) const {
    return x_.spans_nodes && x_.routes[peer].memory == nullptr;
  }
  /// After a fence.
  RF_SIDE_INLINE void put_row(const Return& back, uint32_t row) const {
    protocol::request_put(x_.comm, back.peer, x_.routes[rank()].locator + bank() + waiting_at(row),
                          x_.routes[back.peer].locator + bank() + row_at(back.slot),
                          x_.tail_at() + sizeof(RowStamp), 0);
  }
  /// After a fence and all puts. It awaits no flush, since the peer's next exchange shows as much.
  RF_SIDE_INLINE void signal_end(int peer) const {
    const uint32_t value = ++protocol::tally_of(x_.comm, peer, x_.counter).sent;
    protocol::set_counter(x_.comm, {}, peer, x_.counter, value);
  }

  // ---- A combine's receive half ----

  /// With `records`, also gives the slot its value.
  [[nodiscard]] RF_SIDE_INLINE Term term_of(uint32_t slot, bool records) const {
    const int32_t word = x_.handle_slots()[slot];
    const std::byte* row = nullptr;
    float value = 0;
    if (word >= 0 && static_cast<uint32_t>(word) < header_.rows) {
      row = x_.input + static_cast<uint64_t>(word) * x_.row_bytes();
      value = value_at(word);
    } else if (word >= 0) {
      refuse(ExpertsMisuse::ForeignHandle, rank());
    } else if (word != HandleHeader::kNoExpert) {
      row = own() + row_at(slot);
      const RowStamp stamp = *reinterpret_cast<const RowStamp*>(row + x_.tail_at());
      const bool came = stamp.exchange == number_ && stamp.check == RowStamp::kCheck;
      if (!came || stamp.dispatch != header_.dispatch) {
        refuse(ExpertsMisuse::StaleRow, HandleHeader::kNoExpert - 1 - word, slot / x_.layout.top_k,
               came ? stamp.dispatch : 0, header_.dispatch);
      }
      value = stamp.value;
    }
    if (records && x_.output_floats != nullptr) x_.output_floats[slot] = value;
    return {row, weight_at(slot)};
  }

 private:
  RF_SIDE_INLINE void refuse(ExpertsMisuse kind, int peer, uint64_t token = 0, uint64_t found = 0,
                             uint64_t limit = 0) const {
    protocol::violate(x_.comm, static_cast<protocol::Misuse>(kind), peer, x_.window, token, found,
                      limit);
  }

  [[nodiscard]] RF_SIDE_INLINE uint64_t bank() const { return number_ % 2 * x_.layout.bank_bytes; }
  [[nodiscard]] RF_SIDE_INLINE std::byte* own() const { return x_.memory + bank(); }
  [[nodiscard]] RF_SIDE_INLINE const std::byte* outbox_of(uint32_t sender) const {
    return x_.routes[sender].outbox + bank();
  }
  [[nodiscard]] RF_SIDE_INLINE const uint32_t* counts_of(uint32_t sender) const {
    return reinterpret_cast<const uint32_t*>(outbox_of(sender));
  }
  [[nodiscard]] RF_SIDE_INLINE uint64_t row_at(uint64_t index) const {
    return x_.layout.returns_at + index * x_.layout.row_stride;
  }
  [[nodiscard]] RF_SIDE_INLINE uint64_t token_at(uint32_t token) const {
    return x_.layout.rows_at + uint64_t{token} * x_.layout.row_stride;
  }
  [[nodiscard]] RF_SIDE_INLINE uint64_t waiting_at(uint32_t row) const {
    return row_at(uint64_t{x_.layout.slots()} + row);
  }
  [[nodiscard]] RF_SIDE_INLINE int32_t rank_of(int32_t expert) const {
    return static_cast<int32_t>(expert / x_.layout.per_rank);
  }
  [[nodiscard]] RF_SIDE_INLINE float weight_at(uint32_t slot) const {
    return x_.weights != nullptr ? x_.weights[slot] : 1;
  }
  [[nodiscard]] RF_SIDE_INLINE float value_at(uint32_t row) const {
    return x_.input_floats != nullptr ? x_.input_floats[row] : 0;
  }

  RF_SIDE_INLINE void put_to_mirror(int gateway, uint64_t at, uint64_t bytes) const {
    protocol::request_put(x_.comm, gateway, x_.routes[rank()].locator + bank() + at,
                          x_.routes[gateway].mirror + bank() + at, bytes, 0);
  }

  const Exchange& x_;
  bool sends_;
  bool allowed_ = false;
  uint32_t number_ = 0;  ///< of the exchange, from 1
  HandleHeader header_{};
};

}  // namespace rf::RF_SIDE
