#include "creation.hpp"

#include <algorithm>

namespace rf::bench {
namespace {

/// On rank 0's GPU, as the driver sees it, whichever process took the rest.
double free_bytes(const Ranks& ranks) {
  if (!ranks.on_gpu()) return 0;
  ranks.team.align();
  ranks.local.front().select();
  return static_cast<double>(ranks.team.gather(gpu::free_memory()).front());
}

/// The smallest and the largest all-reduce, which a library may serve from different buffers.
/// Returns the seconds that the first took, with its time on the host.
double use(const Options& options, const Ranks& ranks, Meter& meter, const Contender& contender) {
  Shape shape{Case{}, ranks.total, 1};
  const Stopwatch watch;
  meter.time_calls(contender, shape, 1);
  const double seconds = ranks.team.greatest(watch.seconds());
  shape.count = std::max<size_t>(options.largest_size() / size_of(shape.what.type), 1);
  meter.time_calls(contender, shape, 1);
  return seconds;
}

}  // namespace

std::vector<CreationCost> measure_creation(const Options& options, const Ranks& ranks, Meter& meter,
                                           std::span<Library* const> libraries,
                                           std::span<const Contender> running) {
  struct Samples {
    std::vector<double> seconds, first_call_seconds, bytes;
  };
  std::vector<Samples> samples(libraries.size());
  for (const Contender& contender : running) use(options, ranks, meter, contender);
  const auto sharing = static_cast<double>(ranks.sites.front().ranks.size());
  for (int repeat = 0; repeat < options.creations; ++repeat) {
    for (size_t who = 0; who < libraries.size(); ++who) {
      const double free_before = free_bytes(ranks);
      ranks.team.align();
      const Stopwatch watch;
      const auto communicator = libraries[who]->connect(ranks, options.algorithms.front());
      samples[who].seconds.push_back(ranks.team.greatest(watch.seconds()));
      samples[who].first_call_seconds.push_back(
          use(options, ranks, meter, {communicator.get(), running[who].buffers}));
      samples[who].bytes.push_back((free_before - free_bytes(ranks)) / sharing);
      communicator->close();
    }
  }
  std::vector<CreationCost> costs;
  for (const Samples& of : samples) {
    costs.push_back({summarize(of.seconds), summarize(of.first_call_seconds), std::nullopt});
    if (ranks.on_gpu()) costs.back().device_bytes = summarize(of.bytes).median;
  }
  return costs;
}

}  // namespace rf::bench
