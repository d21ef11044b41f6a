#include "base/knobs.hpp"

#include <algorithm>
#include <array>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace rf {
namespace {

// docs/architecture.md says what each one means.
constexpr std::array kKnobs{
    Knob{"packet_limit", 0, 64 << 20},
    Knob{"slot_bytes", 256, 4 << 20, 256},
    Knob{"pair_bytes", 1, 64 << 20},
    Knob{"step_bytes", 1, 1 << 30},
    Knob{"least_tile", 16, 4 << 20, 16},
    Knob{"streaming_bytes", 1, kMaxBufferBytes},
    Knob{"keep", 0, 0b10'10'10},
    Knob{"channels", 1, kMaxBlocks},
    Knob{"start", 0, UINT64_MAX},
    Knob{"warn_ms", 1, 1'000'000'000},
    Knob{"part", 256, 64 << 20, 256},
    Knob{"streams", 1, 8},
    Knob{"rma", 0, 1},
    Knob{"flush_reads", 0, 1},
    Knob{"drop_link", 0, kMaxRanks - 1},
    Knob{"unfit_rank", 0, kMaxRanks - 1},
};

}  // namespace

std::span<const Knob> known_knobs() { return kKnobs; }

std::string read_knobs(std::string_view list, KnobValues& values) {
  for (const std::string_view item : split_list(list)) {
    const size_t equals = item.find('=');
    const std::string_view name = trimmed(item.substr(0, equals));
    const auto* knob = std::ranges::find_if(
        kKnobs, [&](const Knob& each) { return equal_but_for_case(name, each.name); });
    if (knob == kKnobs.end() || equals == std::string_view::npos) {
      std::string advice = "name=number pairs, separated by commas, with these names:";
      for (const Knob& each : kKnobs) advice += text(" {}", each.name);
      return advice;
    }
    uint64_t& value = values[std::string(knob->name)];
    if (!read_number(trimmed(item.substr(equals + 1)), knob->least, knob->most, value) ||
        value % knob->unit != 0) {
      return text("{} to {} for {}{}", knob->least, knob->most, knob->name,
                  knob->unit == 1 ? "" : text(", in multiples of {}", knob->unit));
    }
  }
  return {};
}

}  // namespace rf
