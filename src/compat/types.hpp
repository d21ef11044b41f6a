// NCCL's data types as Ringfence's.
#pragma once

#include <ringfence/ringfence.h>

#include <array>
#include <cstddef>
#include <string_view>

namespace rf::compat {

/// 0 for a value that is none of NCCL's types.
inline size_t element_bytes(rfDataType_t type) {
  constexpr std::array<size_t, 12> kSizes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return static_cast<size_t>(type) < kSizes.size() ? kSizes.at(type) : 0;
}

inline bool is_fp8(rfDataType_t type) { return type == rfFloat8e4m3 || type == rfFloat8e5m2; }

/// RCCL reads the two fp8 types as its GPU does: as FNUZ on gfx942, and as OCP elsewhere.
inline rfDataType_t as_reduced_on(std::string_view target, rfDataType_t type) {
  if (target != "gfx942" || !is_fp8(type)) return type;
  return type == rfFloat8e4m3 ? rfFloat8e4m3fnuz : rfFloat8e5m2fnuz;
}

}  // namespace rf::compat
