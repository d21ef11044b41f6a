// One process of a campaign: a program that uses the C API to go on after faults.
#pragma once

#include <atomic>

#include "chaos/plan.hpp"

namespace rf::test {

/// The blows that have landed, by what their victims were doing. Processes share it.
using Tally = std::array<std::array<std::atomic<int>, kBlowNames.size()>, kActivityNames.size()>;

/// The note on the board that counts them. The stopped victims of those rounds may wake.
inline constexpr size_t kRoundsOver = 0;

/// Throws if the library lets it down. Returns early, or never, if it is a victim.
void take_part(const Plan& plan, int slot, Tally& tally);

}  // namespace rf::test
