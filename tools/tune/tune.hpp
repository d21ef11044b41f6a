// `ringfence tune`: measures the library's choices on this machine, and writes the better ones.
#pragma once

#include <string>

namespace rf::tune {

struct TuneOptions {
  std::string output = "ringfence-tuning.json";
  int ranks = 0;  ///< 0: as ringfence-bench chooses, or as the launcher has
  std::string max_size = "128M";
  bool registered = false;
};

/// Returns the exit status, in each process that it forks too.
int run_tune(const TuneOptions& options);

}  // namespace rf::tune
