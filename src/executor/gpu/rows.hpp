// A wave reads and writes a range of any alignment and length. In registers the range lies as rows:
// lane l of row r holds its Pack number r * wave_size + l. In memory every access is an aligned
// Pack, but for the bytes in the range's first and last aligned Pack, which a lane each takes. So
// nothing outside the range is touched. Every lane of the wave must call, with the same range.
#pragma once

#include "executor/gpu/access.hpp"

namespace rf::kernels {

template <uint32_t Count>
struct Rows {
  Pack row[Count];
};

/// A range as a lane sees it. Its Packs are those aligned in memory, from the one in which it
/// starts.
class Frame {
 public:
  RF_DEVICE Frame(std::byte* at, uint32_t bytes)
      : skew_(low_bits(at) % kPack),
        end_(skew_ + bytes),
        lane_(device::fresh(device::lane())),
        mine_(at - skew_ + lane_ * kPack) {}

  [[nodiscard]] RF_DEVICE uint32_t lane() const { return lane_; }
  [[nodiscard]] RF_DEVICE uint32_t skew() const { return skew_; }
  [[nodiscard]] RF_DEVICE bool has_edges() const { return (skew_ | end_) % kPack != 0; }
  /// The Pack in which it ends.
  [[nodiscard]] RF_DEVICE uint32_t last() const { return end_ / kPack; }

  // These are about this lane's Pack in a row.
  [[nodiscard]] RF_DEVICE bool is_last(uint32_t row) const { return to_last() == packs_in(row); }
  [[nodiscard]] RF_DEVICE bool covers(uint32_t row) const {
    return (row != 0 || lane_ != 0 || skew_ == 0) && packs_in(row) < to_last();
  }
  [[nodiscard]] RF_DEVICE std::byte* at(uint32_t row) const {
    return mine_ + packs_in(row) * kPack;
  }

  /// The first 16 lanes have the bytes of the first Pack, and the next 16 those of the last.
  [[nodiscard]] RF_DEVICE bool has_edge_byte() const {
    return lane_ < 2 * kPack && edge() >= skew_ && edge() < end_;
  }
  [[nodiscard]] RF_DEVICE std::byte* edge_byte() const {
    return mine_ + static_cast<int32_t>(edge() - lane_ * kPack);
  }

 private:
  RF_DEVICE static int32_t packs_in(uint32_t rows) {
    return static_cast<int32_t>(rows * device::wave_size());
  }
  [[nodiscard]] RF_DEVICE int32_t to_last() const { return static_cast<int32_t>(last() - lane_); }
  [[nodiscard]] RF_DEVICE uint32_t edge() const {
    return (lane_ < kPack ? 0 : last() * kPack) + lane_ % kPack;
  }

  uint32_t skew_;
  uint32_t end_;
  uint32_t lane_;
  std::byte* mine_;
};

/// Chooses among registers.
RF_DEVICE Pack either(bool first, const Pack& a, const Pack& b) {
  return {{first ? a.word[0] : b.word[0], first ? a.word[1] : b.word[1],
           first ? a.word[2] : b.word[2], first ? a.word[3] : b.word[3]}};
}

RF_DEVICE Pack pack_from_lane(const Pack& pack, uint32_t from) {
  return {{device::from_lane(pack.word[0], from), device::from_lane(pack.word[1], from),
           device::from_lane(pack.word[2], from), device::from_lane(pack.word[3], from)}};
}

/// The 16 bytes that start `shift` bytes into `low`, which `high` follows.
RF_DEVICE Pack shifted(const Pack& low, const Pack& high, uint32_t shift) {
  uint32_t words[8] = {low.word[0],  low.word[1],  low.word[2],  low.word[3],
                       high.word[0], high.word[1], high.word[2], high.word[3]};
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = chosen((shift & 8) != 0, words[i + 2], words[i]);
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = chosen((shift & 4) != 0, words[i + 1], words[i]);
  Pack pack;
#pragma unroll
  for (int i = 0; i < 4; ++i) pack.word[i] = funnel(words[i], words[i + 1], shift % 4);
  return pack;
}

/// Past the range's end, the rows hold nothing in particular.
template <uint32_t Count>
RF_DEVICE void load_rows(const Frame& frame, Keep keep, Rows<Count>& rows) {
  const device::Hint hint = device::hint(keep);
#pragma unroll
  for (uint32_t r = 0; r < Count; ++r) {
    rows.row[r] = device::load_if(frame.covers(r), frame.at(r), hint);
  }
  if (!frame.has_edges()) return;
  const uint32_t lane = frame.lane();
  uint32_t word = frame.has_edge_byte() ? static_cast<uint8_t>(*frame.edge_byte()) : 0;
  word <<= lane % 4 * 8;
  word |= device::from_lane(word, lane ^ 1);
  word |= device::from_lane(word, lane ^ 2);
  Pack first;
  Pack last;
#pragma unroll
  for (uint32_t i = 0; i < 4; ++i) {
    first.word[i] = device::from_lane(word, 4 * i);
    last.word[i] = device::from_lane(word, kPack + 4 * i);
  }
  Pack low = either(lane == 0, first, either(frame.is_last(0), last, rows.row[0]));
#pragma unroll
  for (uint32_t r = 0; r < Count; ++r) {
    const Pack below = either(frame.is_last(r + 1), last, rows.row[lesser(r + 1, Count - 1)]);
    const Pack high =
        pack_from_lane(either(lane == 0, below, low), (lane + 1) % device::wave_size());
    rows.row[r] = shifted(low, high, frame.skew());
    low = below;
  }
}

template <uint32_t Count>
RF_DEVICE void store_rows(const Frame& frame, Keep keep, const Rows<Count>& rows) {
  const device::Hint hint = device::hint(keep);
  if (!frame.has_edges()) {
#pragma unroll
    for (uint32_t r = 0; r < Count; ++r) {
      if (frame.covers(r)) device::store(frame.at(r), rows.row[r], hint);
    }
    return;
  }
  const uint32_t lane = frame.lane();
  const uint32_t back = frame.skew() != 0 ? 1 : 0;
  Pack above{};  // in lane 0: the end of the row before
  Pack first{};
  Pack last{};
#pragma unroll
  for (uint32_t r = 0; r <= Count; ++r) {
    const Pack& high = rows.row[lesser(r, Count - 1)];
    const Pack before =
        r < Count ? pack_from_lane(high, (lane - back) % device::wave_size()) : above;
    const Pack pack =
        shifted(either(lane < back, above, before), high, (kPack - frame.skew()) % kPack);
    above = before;
    if (r < Count && frame.covers(r)) device::store(frame.at(r), pack, hint);
    if (r == 0) first = pack;
    last = either(frame.is_last(r), pack, last);
  }
  first = pack_from_lane(first, 0);
  const Pack edge =
      either(lane < kPack, first, pack_from_lane(last, frame.last() % device::wave_size()));
  const uint64_t half = (lane & 8) != 0 ? edge.half(1) : edge.half(0);
  if (frame.has_edge_byte()) *frame.edge_byte() = static_cast<std::byte>(half >> lane % 8 * 8);
}

}  // namespace rf::kernels
