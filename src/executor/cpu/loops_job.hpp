// What `reduce` hands to the loops of one instruction set.
#pragma once

#include <cstddef>

#include "executor/cpu/loops.hpp"

namespace rf::cpu {

/// Plain data, since the files that are compiled for wider instruction sets must call no inline
/// function that others share: the linker could pick their copy of it for every CPU.
struct Job {
  Reduction reduction;
  const Source* sources;
  const Source* sources_end;
  const Target* targets;
  const Target* targets_end;
  size_t elements;
  bool finish;
  bool plain_sum;  ///< a sum in which no range is longer than its elements
};

/// These do whole blocks from the start, and return the number of elements done.
size_t reduce_avx2(const Job& job);
size_t reduce_avx512(const Job& job);

/// Does everything from element `begin` on.
void reduce_portable(const Job& job, size_t begin);

}  // namespace rf::cpu
