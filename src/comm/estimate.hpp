// What the cost model expects of a rank's checked calls, in microseconds.
#pragma once

#include <span>

#include "comm/engine.hpp"

namespace rf {

double estimate_us(const Engine& engine, const Job& job);
/// For transfers that all run at once.
double estimate_us(const Engine& engine, std::span<const Transfers> lists);

}  // namespace rf
