// Timing, and summaries of repeats.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace rf::bench {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct Summary {
  double median = 0;
  double least = 0;
  double most = 0;

  [[nodiscard]] double spread() const { return (most - least) / median; }
};

/// Of one or more samples.
inline Summary summarize(std::vector<double> samples) {
  std::ranges::sort(samples);
  const size_t count = samples.size();
  return {(samples[(count - 1) / 2] + samples[count / 2]) / 2, samples.front(), samples.back()};
}

}  // namespace rf::bench
