// Reads a caller's struct that starts with its size, and may come from a later release's header.
#pragma once

#include <algorithm>
#include <span>

#include "base/error.hpp"

namespace rf {

inline constexpr size_t kMaxStructSize = 4096;

/// For a struct that hasn't grown since its first release.
template <class Struct>
const Struct& read_sized(const Struct* given, const char* argument) {
  if (given == nullptr) fail(rfInvalidArgument, "{} is null", argument);
  if (given->size < sizeof *given || given->size > kMaxStructSize) {
    fail(rfInvalidArgument, "{}->size is {}; set it to the size of the struct", argument,
         given->size);
  }
  const std::span unknown(reinterpret_cast<const char*>(given + 1), given->size - sizeof *given);
  if (std::ranges::any_of(unknown, [](char byte) { return byte != 0; })) {
    fail(rfUnsupported, "{} sets a field that this version doesn't have; upgrade Ringfence",
         argument);
  }
  return *given;
}

}  // namespace rf
