#include "meter.hpp"

#include <sched.h>

#include <algorithm>

#include "base/error.hpp"

namespace rf::bench {
namespace {

/// Says where each element of this rank's output comes from.
PatternJob output_job(const Shape& shape, int rank, const Pattern& pattern, std::byte* recv) {
  PatternJob job{.pattern = pattern, .data = recv, .count = shape.count};
  job.parts = static_cast<uint32_t>(shape.recv_parts());
  job.first_index = shape.send_parts() > 1 ? rank * shape.count : 0;
  const Case& what = shape.what;
  if (what.reduces()) {
    job.source = PatternJob::kReduced;
  } else if (what.operation == Operation::Broadcast || what.operation == Operation::Scatter) {
    job.source = what.root;
  } else if (what.operation == Operation::SendRecv) {
    job.source = (rank + shape.ranks - 1) % shape.ranks;
  }
  return job;
}

}  // namespace

Meter::Meter(const Options& options, const Ranks& ranks, double timeout_seconds)
    : options_(options),
      ranks_(ranks),
      team_(ranks.team),
      span_bytes_(options.largest_size()),
      timeout_seconds_(timeout_seconds) {}

// New data each time, so that nothing left in a buffer or a staging slot can pass a check.
Pattern Meter::next_pattern(const Case& what) {
  return make_pattern(what.type, what.reduces(), what.op, ranks_.total, ++seed_);
}

void Meter::fill(const Case& what, const Buffers& buffers) {
  PatternJob job{.pattern = next_pattern(what), .count = span_bytes_ / size_of(what.type)};
  for (size_t slot = 0; slot < ranks_.local.size(); ++slot) {
    job.data = (what.in_place ? buffers.recv : buffers.send)[slot].get();
    job.source = ranks_.local[slot].rank;
    ranks_.local[slot].run(job);
  }
}

Meter::Batch Meter::prepare(const Contender& contender, const Shape& shape, int calls) const {
  Batch batch{contender, shape, calls};
  if (options_.replays == 0) return batch;
  for (const LocalRank& rank : ranks_.local) {
    rank.select();
    gpu::begin_capture(rank.stream.get());
  }
  enqueue(batch);
  for (const LocalRank& rank : ranks_.local) {
    rank.select();
    batch.graphs.push_back(gpu::end_capture(rank.stream.get()));
  }
  return batch;
}

void Meter::enqueue(const Batch& batch) const {
  if (batch.graphs.empty()) {
    // As in nccl-tests, calls take the buffers' pieces in turn, not the one that is in the cache.
    const size_t bytes = batch.shape.stride();
    size_t offset = 0;
    for (int call = 0; call < batch.calls; ++call) {
      batch.contender.communicator->call(batch.shape, *batch.contender.buffers, offset);
      if (options_.blocking != Blocking::No) finish(*batch.contender.communicator);
      if (options_.blocking == Blocking::AndAlign) team_.align();
      offset = offset + 2 * bytes <= span_bytes_ ? offset + bytes : 0;
    }
    return;
  }
  for (int replay = 0; replay < batch.replays; ++replay) {
    for (size_t slot = 0; slot < batch.graphs.size(); ++slot) {
      const LocalRank& rank = ranks_.local[slot];
      if (batch.graphs.size() > 1) rank.select();
      gpu::replay(batch.graphs[slot], rank.stream.get());
    }
  }
}

// Polls instead of synchronizing: a peer library's kernel may wait for ever for a rank that failed.
void Meter::finish(Communicator& communicator) const {
  constexpr double kCheckEvery = 0.01;
  const Stopwatch waited;
  double next_check = kCheckEvery;
  for (const LocalRank& rank : ranks_.local) {
    rank.select();
    while (rank.on_gpu() && !gpu::is_idle(rank.stream.get())) {
      sched_yield();
      if (waited.seconds() < next_check) continue;
      next_check += kCheckEvery;
      communicator.check();
      team_.poll();
      if (waited.seconds() > timeout_seconds_) {
        fail(rfTimeout, "rank {}: calls didn't end in {:.0f} s; RINGFENCE_TIMEOUT sets the limit",
             rank.rank, timeout_seconds_);
      }
    }
  }
  communicator.check();
}

double Meter::time(const Batch& batch) {
  const auto record = [&](gpu::Event LocalRank::* event) {
    for (const LocalRank& rank : ranks_.local) {
      if (!rank.on_gpu()) return;
      rank.select();
      gpu::record(rank.*event, rank.stream.get());
    }
  };
  team_.align();
  record(&LocalRank::start);
  const Stopwatch watch;
  enqueue(batch);
  double seconds = ranks_.on_gpu() ? 0 : watch.seconds();
  record(&LocalRank::stop);
  finish(*batch.contender.communicator);
  for (const LocalRank& rank : ranks_.local) {
    if (rank.on_gpu()) seconds = std::max(seconds, gpu::seconds_between(rank.start, rank.stop));
  }
  return team_.greatest(seconds) / batch.calls / batch.replays;
}

double Meter::time_calls(const Contender& contender, const Shape& shape, int calls) {
  return time({contender, shape, calls});
}

// How many calls of the slower contender fit in a repeat. The first call may have to connect, and
// any call may be interrupted, so the quickest of a few is believed.
int64_t Meter::affordable_calls(const Shape& shape, std::span<const Contender> contenders) {
  constexpr double kPlenty = 1e15;
  const double budget = options_.repeat_ms * 1e-3;
  double slowest = 0;
  for (const Contender& contender : contenders) {
    double quickest = time_calls(contender, shape, 1);
    quickest = std::min(quickest, time_calls(contender, shape, 1));
    if (quickest < budget) quickest = std::min(quickest, time_calls(contender, shape, 1));
    slowest = std::max(slowest, quickest);
  }
  return static_cast<int64_t>(budget > 0 ? std::clamp(budget / slowest, 1.0, kPlenty) : kPlenty);
}

uint64_t Meter::count_wrong(const Contender& contender, const Shape& shape) {
  const Batch batch = prepare(contender, shape, 1);
  uint64_t wrong = 0;
  for (int round = 0; round < options_.checks; ++round) {
    std::vector<std::pair<const LocalRank*, PatternJob>> outputs;
    for (const Shape& call : shape.calls()) {
      const Pattern pattern = next_pattern(call.what);
      for (size_t slot = 0; slot < ranks_.local.size(); ++slot) {
        const LocalRank& rank = ranks_.local[slot];
        const auto [send, recv] = contender.buffers->pointers(slot, rank.rank, call, 0);
        PatternJob output = output_job(call, rank.rank, pattern, recv);
        if (!call.has_output(rank.rank)) output.count = 0;
        // The poison goes first, since in place the input lies over it.
        output.action = Action::Poison;
        rank.run(output);
        output.action = Action::Check;
        outputs.emplace_back(&rank, output);
        if (!call.has_input(rank.rank)) continue;
        rank.run({.pattern = pattern,
                  .data = send,
                  .count = call.count * call.send_parts(),
                  .source = rank.rank});
      }
    }
    team_.align();
    enqueue(batch);
    finish(*contender.communicator);
    for (const auto& [rank, output] : outputs) wrong += rank->run(output);
  }
  return team_.total(wrong);
}

Measurement Meter::measure(const Shape& shape, std::span<const Contender> contenders) {
  const int64_t affordable = affordable_calls(shape, contenders);
  const auto calls = static_cast<int>(std::min<int64_t>(options_.iterations, affordable));
  const auto replays =
      static_cast<int>(std::clamp<int64_t>(affordable / calls, 1, std::max(options_.replays, 1)));
  const auto warmups = static_cast<int>(std::min<int64_t>(options_.warmups, affordable - 1));

  std::vector<Batch> batches;
  for (const Contender& contender : contenders) {
    if (warmups > 0) time_calls(contender, shape, warmups);
    Batch& batch = batches.emplace_back(prepare(contender, shape, calls));
    if (!batch.graphs.empty()) time(batch);  // the first replay uploads the graph
    batch.replays = replays;
  }
  // The order reverses at each repeat, so that neither always finds the other's data in the cache.
  std::vector<std::vector<double>> samples(batches.size());
  for (int repeat = 0; repeat < options_.repeats; ++repeat) {
    for (size_t turn = 0; turn < batches.size(); ++turn) {
      const size_t who = repeat % 2 == 0 ? turn : batches.size() - 1 - turn;
      samples[who].push_back(time(batches[who]));
    }
  }

  Measurement measurement;
  measurement.calls = int64_t{calls} * replays;
  for (size_t who = 0; who < contenders.size(); ++who) {
    Score& score = measurement.scores.emplace_back();
    score.seconds = summarize(samples[who]);
    if (options_.checks > 0) score.wrong = count_wrong(contenders[who], shape);
  }
  return measurement;
}

}  // namespace rf::bench
