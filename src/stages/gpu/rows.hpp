// A wave copies a row, to one place or to several.
#pragma once

#include "stages/gpu/floats.hpp"

namespace rf::kernels {

/// How a row is copied.
struct RowCopy {
  uint32_t bytes;
  bool aligned;
  Keep source = Keep::Normal;
  Keep target = Keep::Normal;
};

/// The whole wave calls, with equal arguments. It reads the row once, and writes it to
/// `target_of(i)` for each bit i of `targets`.
template <class TargetOf>
RF_DEVICE void copy_row(const std::byte* from, const RowCopy& how, uint64_t targets,
                        TargetOf target_of) {
  constexpr uint32_t kInFlight = 7;  // which divides the rows of the largest models
  const uint32_t stride = wave_size() * kPack;
  const uint32_t offset = lane() * kPack;
  const uint32_t bytes = how.bytes;
  const Hint source = hint(how.source);
  const Hint target = hint(how.target);
#pragma unroll 1
  for (uint32_t first = 0; first < bytes && how.aligned; first += kInFlight * stride) {
    Pack packs[kInFlight];  // NOLINT(modernize-avoid-c-arrays)
#pragma unroll
    for (uint32_t i = 0; i < kInFlight; ++i) {
      const uint32_t at = first + i * stride + offset;
      packs[i] = load_if(at < bytes, from + at, source);
    }
#pragma unroll 1
    for (uint64_t rest = targets; rest != 0; rest &= rest - 1) {
      std::byte* to = target_of(first_lane(rest));
#pragma unroll
      for (uint32_t i = 0; i < kInFlight; ++i) {
        const uint32_t at = first + i * stride + offset;
        if (at < bytes) store(to + at, packs[i], target);
      }
    }
  }
#pragma unroll 1
  for (uint32_t first = 0; first < bytes && !how.aligned; first += stride) {
    const uint32_t length = pack_bytes(first + offset, bytes);
    const Pack pack = length != 0 ? load_bytes(from + first + offset, length) : Pack{};
#pragma unroll 1
    for (uint64_t rest = targets; rest != 0; rest &= rest - 1) {
      std::byte* to = target_of(first_lane(rest));
      if (length != 0) store_bytes(to + first + offset, pack, length);
    }
  }
}

RF_DEVICE void copy_row(std::byte* to, const std::byte* from, const RowCopy& how) {
  copy_row(from, how, 1, [&](uint32_t) RF_INLINE { return to; });
}

RF_DEVICE void copy_floats(void* to, const void* from, uint32_t bytes) {
#pragma unroll 1
  for (uint32_t i = lane(); i < bytes / sizeof(float); i += wave_size()) {
    static_cast<float*>(to)[i] = static_cast<const float*>(from)[i];
  }
}

}  // namespace rf::kernels
