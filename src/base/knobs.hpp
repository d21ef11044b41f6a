// The knobs of RINGFENCE_KNOBS. They are for tests and tuning, and no part of the stable interface.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace rf {

struct Knob {
  std::string_view name;
  uint64_t least;
  uint64_t most;
  uint64_t unit = 1;  ///< a value is a multiple of it
};

using KnobValues = std::map<std::string, uint64_t, std::less<>>;

std::span<const Knob> known_knobs();

/// Reads "name=number,...". Returns nothing if all is well, and otherwise what to use instead.
std::string read_knobs(std::string_view list, KnobValues& values);

}  // namespace rf
