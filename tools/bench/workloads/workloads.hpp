// The calls that NCCL lacks, each against what a program would do in its place.
#pragma once

#include "../options.hpp"
#include "../team.hpp"

namespace rf::bench {

class Bench;

/// As `run`.
int run_workload(const Options& options, Team& team, rfBackend_t backend, double timeout_seconds);

void time_norm(Bench& bench, rfDataType_t type);
void time_quantized(Bench& bench, rfDataType_t type);
void time_puts(Bench& bench);
void time_device_all_reduce(Bench& bench);
void time_experts(Bench& bench, rfDataType_t type);

}  // namespace rf::bench
