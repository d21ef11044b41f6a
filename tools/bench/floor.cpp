#include "floor.hpp"

#include <algorithm>
#include <cstring>

#include "statistics.hpp"

namespace rf::bench {
namespace {

constexpr int kRepeats = 5;

/// One rank copies alone, which fills the GPU, in buffers that are far larger than its cache.
double gpu_copy_rate(const LocalRank& rank, size_t largest) {
  constexpr int kCopies = 4;
  const size_t bytes = std::clamp(largest, size_t{256} << 20, size_t{1} << 30);
  const gpu::Memory from = rank.allocate(bytes);
  const gpu::Memory to = rank.allocate(bytes);
  rank.run({.pattern = make_pattern(rfUint64, false, Op::Sum, 1, 0),
            .data = from.get(),
            .count = bytes / sizeof(uint64_t)});
  void* stream = rank.stream.get();
  double best = 0;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    gpu::copy(to.get(), from.get(), bytes, stream);  // so that the GPU is busy when timing starts
    gpu::record(rank.start, stream);
    for (int copy = 0; copy < kCopies; ++copy) gpu::copy(to.get(), from.get(), bytes, stream);
    gpu::record(rank.stop, stream);
    gpu::synchronize(stream);
    best = std::max(best, 2.0 * kCopies * bytes / gpu::seconds_between(rank.start, rank.stop));
  }
  return best;
}

/// One core cannot fill a machine's memory, so all processes copy at once.
double host_copy_rate(const Ranks& ranks, const Buffers& buffers) {
  const size_t copies = ceil_div(size_t{4} << 20, buffers.bytes);
  double best = 0;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    ranks.team.align();
    const Stopwatch watch;
    for (size_t copy = 0; copy < copies; ++copy) {
      for (size_t slot = 0; slot < ranks.local.size(); ++slot) {
        std::memcpy(buffers.recv[slot].get(), buffers.send[slot].get(), buffers.bytes);
      }
    }
    const double seconds = ranks.team.greatest(watch.seconds());
    best = std::max(best, 2.0 * ranks.total * copies * buffers.bytes / seconds);
  }
  return best;
}

}  // namespace

std::optional<double> measure_copy_rate(const Ranks& ranks, const Buffers& buffers) {
  if (ranks.sites.size() > 1) return std::nullopt;
  if (!ranks.on_gpu()) return host_copy_rate(ranks, buffers);
  ranks.team.align();
  const bool copies = ranks.team.process == 0;
  return ranks.team.greatest(copies ? gpu_copy_rate(ranks.local.front(), buffers.bytes) : 0.0);
}

}  // namespace rf::bench
