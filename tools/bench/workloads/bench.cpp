#include "bench.hpp"

#include <cstring>
#include <iostream>

#include "base/error.hpp"
#include "stages/cpu_floats.hpp"
#include "workloads.hpp"

namespace rf::bench {
namespace {

/// Lets the Meter time a Way.
class Timed final : public Communicator {
 public:
  Timed(const Way& way, const Bench& bench) : way_(way), bench_(bench) {}
  void call(const Shape& /*shape*/, const Buffers& /*buffers*/, size_t /*offset*/) override {
    way_.enqueue();
  }
  void check() override {
    bench_.ours->check();
    if (bench_.peer) bench_.peer->check();
  }

 private:
  const Way& way_;
  const Bench& bench_;
};

Options without_checks(Options options) {
  options.checks = 0;
  return options;
}

void time_workload(Bench& bench) {
  const Workload workload = *bench.options.workload;
  if (workload == Workload::Put) return time_puts(bench);
  if (workload == Workload::DeviceAllReduce) return time_device_all_reduce(bench);
  for (const rfDataType_t type : bench.options.types) {
    const bool experts = workload == Workload::Experts;
    if (type != rfFloat16 && type != rfBfloat16 && (experts || type != rfFloat32)) {
      throw UsageError(
          text("-d is {}; use float16, bfloat16{}", name(type), experts ? "" : " or float32"));
    }
    (experts ? time_experts : workload == Workload::Norm ? time_norm : time_quantized)(bench, type);
  }
}

}  // namespace

float sample(uint64_t index) {
  return static_cast<float>(static_cast<int>((index + 1) * 0x9e3779b97f4a7c15 >> 58) - 32) / 16;
}

Bench::Bench(const Options& its_options, Team& team, rfBackend_t backend, double timeout_seconds)
    : options(its_options),
      ranks(team, 1, backend),
      unchecked_(without_checks(its_options)),
      meter_(unchecked_, ranks, timeout_seconds) {
  if (options.replays > 0 && !ranks.on_gpu()) {
    throw UsageError("-G replays a GPU graph, but these ranks are on the host; leave it out");
  }
  libraries_.push_back(open_ringfence());
  if (!options.against.empty())
    libraries_.push_back(open_nccl_abi(options.against, Registration::None));
  ours = libraries_.front()->connect(ranks, options.algorithms.front());
  if (libraries_.size() > 1) peer = libraries_.back()->connect(ranks, rfAlgoAuto);
  if (team.process != 0 || options.format == Format::Json) return;
  if (options.format == Format::Csv) {
    std::cout << "case,way,microseconds,spread,ratio,wrong\n";
    return;
  }
  std::cout << text("# {} on {} ranks, {}{}. The ratio is a way's time over the first's.\n",
                    kWorkloadNames.at(static_cast<size_t>(*options.workload)), ranks.total,
                    ranks.sites.front().name,
                    peer ? "; the peer is " + libraries_.back()->description() : "")
            << text("# {:<44} {:<26} {:>10} {:>7} {:>6} {:>6}\n", "case", "way", "time (us)",
                    "spread", "ratio", "wrong");
}

void Bench::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  if (!me().on_gpu()) return static_cast<void>(std::memcpy(to, from, bytes));
  gpu::copy(to, from, bytes, stream());
  gpu::synchronize(stream());
}

std::byte* Bench::allocate(size_t bytes) {
  ranks.require_room(bytes);
  return memory_.emplace_back(me().allocate(std::max<size_t>(bytes, 1))).get();
}

void Bench::free_all() {
  ranks.team.align();
  memory_.clear();
  ranks.team.align();
}

std::byte* Bench::make(rfDataType_t type, size_t count,
                       const std::function<float(size_t)>& element) {
  std::byte* made = allocate(count * size_of(type));
  std::vector<std::byte> bytes(count * size_of(type));
  stages::with_floats(type, [&](auto floats) {
    for (size_t i = 0; i < count; ++i) floats.store(bytes.data(), i, element(i));
  });
  copy(made, bytes.data(), bytes.size());
  return made;
}

std::vector<float> Bench::read(const std::byte* data, rfDataType_t type, size_t count) const {
  std::vector<std::byte> bytes(count * size_of(type));
  copy(bytes.data(), data, bytes.size());
  std::vector<float> elements(count);
  stages::with_floats(type, [&](auto floats) {
    for (size_t i = 0; i < count; ++i) elements[i] = floats.load(bytes.data(), i);
  });
  return elements;
}

void Bench::compare(const std::string& what, const std::vector<Way>& ways) {
  const Shape shape{Case{}, ranks.total, 1};
  const Buffers none;
  std::vector<Timed> timed;
  std::vector<Contender> contenders;
  timed.reserve(ways.size());
  for (const Way& way : ways) contenders.push_back({&timed.emplace_back(way, *this), &none});
  const std::vector<Score> scores = meter_.measure(shape, contenders).scores;

  for (size_t i = 0; i < ways.size(); ++i) {
    nlohmann::ordered_json wrong;
    if (options.checks > 0 && ways[i].count_wrong) {
      meter_.time_calls(contenders[i], shape, 1);
      wrong = ranks.team.total(ways[i].count_wrong());
      right_ &= wrong == 0;
    }
    const Summary& seconds = scores[i].seconds;
    const double microseconds = seconds.median * 1e6;
    const double ratio = seconds.median / scores[0].seconds.median;
    rows_.push_back({{"case", what},
                     {"way", ways[i].name},
                     {"microseconds", microseconds},
                     {"spread", seconds.spread()},
                     {"ratio", ratio},
                     {"wrong", wrong}});
    if (ranks.team.process != 0 || options.format == Format::Json) continue;
    const std::string count = wrong.is_null() ? "" : wrong.dump();
    std::cout << (options.format == Format::Csv
                      ? text("{},{},{:.3f},{:.3f},{:.3f},{}\n", what, ways[i].name, microseconds,
                             seconds.spread(), ratio, count)
                      : text("  {:<44} {:<26} {:>10.2f} {:>6.0f}% {:>6.2f} {:>6}\n",
                             i == 0 ? what : "", ways[i].name, microseconds, 100 * seconds.spread(),
                             ratio, count))
              << std::flush;
  }
}

bool Bench::finish() {
  if (ranks.team.process == 0 && options.format == Format::Json) {
    const nlohmann::ordered_json report{
        {"format", 1},
        {"workload", kWorkloadNames.at(static_cast<size_t>(*options.workload))},
        {"ranks", ranks.total},
        {"rows", rows_}};
    std::cout << report.dump(1) << '\n' << std::flush;
  }
  ours->close();
  if (peer) peer->close();
  return right_;
}

int run_workload(const Options& options, Team& team, rfBackend_t backend, double timeout_seconds) {
  std::optional<Bench> bench;  // it outlives the handler: see `run`
  try {
    time_workload(bench.emplace(options, team, backend, timeout_seconds));
    return bench->finish() ? 0 : kWrongResult;
  } catch (...) {
    const Failure failure = current_failure();
    team.report(failure);
    return failure.status;
  }
}

}  // namespace rf::bench
