// The fused and the quantized all-reduce.
#include <cmath>

#include "base/text.hpp"
#include "bench.hpp"
#include "kernels.hpp"
#include "workloads.hpp"

namespace rf::bench {
namespace {

/// A rank's elements are the samples times this.
float factor_of(int rank) { return static_cast<float>(1 + rank % 2); }
float sum_of_factors(int ranks) {
  const int odd = ranks / 2;
  return static_cast<float>(ranks + odd);
}

std::function<void()> all_reduce(const Bench& bench, const Communicator& comm,
                                 const std::byte* send, std::byte* recv, size_t count,
                                 rfDataType_t type) {
  return [&bench, &comm, send, recv, count, type] {
    comm.abi()->require(
        comm.abi()->all_reduce(send, recv, count, type, rfSum, comm.handle(), bench.stream()),
        "AllReduce", comm.handle());
  };
}

void time_one_norm(Bench& bench, rfDataType_t type, uint32_t rows, uint32_t hidden) {
  constexpr float kEpsilon = 1e-6F;
  const size_t count = size_t{rows} * hidden;
  const size_t bytes = count * size_of(type);
  const std::byte* send =
      bench.make(type, count, [&](size_t i) { return sample(i) * factor_of(bench.me().rank); });
  const auto residual = [](size_t i) { return sample(3 * i + 1); };
  const auto weight = [](size_t i) { return sample(5 * i + 2); };
  std::byte* sum = bench.allocate(bytes);
  const ResidualNorm job{sum,
                         bench.make(type, count, residual),
                         bench.make(type, hidden, weight),
                         bench.allocate(bytes),
                         bench.allocate(bytes),
                         hidden,
                         kEpsilon};

  const auto count_wrong = [&] {
    const std::vector<float> norms = bench.read(job.norm_out, type, count);
    const std::vector<float> sums = bench.read(job.residual_out, type, count);
    const auto near = [](double found, double wanted) {
      return std::abs(found - wanted) <= std::abs(wanted) / 64 + 0.25;
    };
    uint64_t wrong = 0;
    for (size_t first = 0; first < count; first += hidden) {
      double squares = 0;
      for (size_t i = first; i < first + hidden; ++i) squares += double{sums[i]} * sums[i];
      const double scale = 1 / std::sqrt(squares / hidden + kEpsilon);
      for (size_t i = first; i < first + hidden; ++i) {
        const bool right =
            near(sums[i], sample(i) * sum_of_factors(bench.ranks.total) + residual(i)) &&
            near(256 * norms[i], 256 * sums[i] * scale * weight(i - first));
        wrong += right ? 0 : 1;
      }
    }
    bench.copy(job.norm_out, send, bytes);  // so that the next way cannot pass on these results
    return wrong;
  };
  const auto fused = [&] {
    bench.require(rfAllReduceRmsNorm(send, job.residual, job.weight, job.norm_out, job.residual_out,
                                     rows, hidden, type, nullptr, bench.comm(), bench.stream()),
                  "AllReduceRmsNorm");
  };
  std::vector<Way> ways{{"fused", fused, count_wrong}};

  const uint32_t packs = hidden * size_of(type) / 16;
  if (!bench.me().on_gpu() || packs * 16 != hidden * size_of(type) ||
      packs > ResidualNorm::kPacks * ResidualNorm::kMostThreads) {
    ways.push_back({"all-reduce alone", all_reduce(bench, *bench.ours, send, sum, count, type)});
  } else {
    const gpu::Kernel kernel = bench_kernel(BenchKernel::ResidualNorm, type);
    // Few rows want the shortest chain, and many the most blocks on a processor.
    const uint32_t each =
        rows * bench.ranks.sites.front().ranks.size() <= 128 ? 1 : ResidualNorm::kPacks;
    const uint32_t threads =
        std::min(round_up(ceil_div(packs, each), 64U), ResidualNorm::kMostThreads);
    gpu::load(kernel, static_cast<int>(threads));
    const auto then_norm = [&, kernel, threads,
                            overlaps = gpu::can_overlap(kernel)](const Communicator& comm) {
      return
          [&, kernel, threads, overlaps, first = all_reduce(bench, comm, send, sum, count, type)] {
            first();
            gpu::launch(kernel, rows, 1, threads, &job, bench.stream(), overlaps);
          };
    };
    ways.push_back({"all-reduce + norm", then_norm(*bench.ours), count_wrong});
    if (bench.peer)
      ways.push_back({"peer's all-reduce + norm", then_norm(*bench.peer), count_wrong});
  }
  bench.compare(text("{} x {} {}", rows, hidden, name(type)), ways);
}

}  // namespace

void time_norm(Bench& bench, rfDataType_t type) {
  for (const int hidden : bench.options.hidden) {
    for (const int rows : bench.options.rows) time_one_norm(bench, type, rows, hidden);
    bench.free_all();
  }
}

void time_quantized(Bench& bench, rfDataType_t type) {
  const size_t most = bench.options.largest_size() / size_of(type);
  const std::byte* send =
      bench.make(type, most, [&](size_t i) { return sample(i) * factor_of(bench.me().rank); });
  std::byte* recv = bench.allocate(most * size_of(type));
  const float factors = sum_of_factors(bench.ranks.total);
  for (const size_t size : bench.options.sizes) {
    const size_t count = size / size_of(type);
    // No sample is larger than 2, and the roundings are below the last term.
    const auto within = [&](float levels) {
      return [&, bound = 2 * factors * (1.05F / levels + 1.0F / 64)] {
        uint64_t wrong = 0;
        for (size_t i = 0; const float found : bench.read(recv, type, count)) {
          wrong += std::abs(found - sample(i++) * factors) <= bound ? 0 : 1;
        }
        bench.copy(recv, send, count * size_of(type));
        return wrong;
      };
    };
    for (const int bits : bench.options.bits) {
      const auto quantized = [&] {
        bench.require(rfAllReduceQuantized(send, recv, count, type, rfSum, bits, bench.comm(),
                                           bench.stream()),
                      "AllReduceQuantized");
      };
      std::vector<Way> ways{
          {"quantized", quantized, within(static_cast<float>((1 << (bits - 1)) - 1))},
          {"exact", all_reduce(bench, *bench.ours, send, recv, count, type)}};
      if (bench.peer)
        ways.push_back({"peer's exact", all_reduce(bench, *bench.peer, send, recv, count, type)});
      bench.compare(text("{} bytes of {} in {} bits", count * size_of(type), name(type), bits),
                    ways);
    }
  }
}

}  // namespace rf::bench
