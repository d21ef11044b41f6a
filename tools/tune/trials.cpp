#include "trials.hpp"

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace rf::tune {
namespace {

bench::Options meter_options(uint64_t largest, bool registered) {
  bench::Options options;
  options.sizes = {largest};
  options.iterations = 200;
  options.repeats = 7;
  options.repeat_ms = 3;
  if (registered) options.registration = bench::Registration::Symmetric;
  return options;
}

static_assert(static_cast<int>(bench::Operation::ReduceScatter) ==
              static_cast<int>(Collective::ReduceScatter));

}  // namespace

Trials::Trials(bench::Team& team, const Settings& settings, uint64_t largest, bool registered)
    : options_(meter_options(largest, registered)),
      ranks_(team, 1, settings.backend),
      meter_(options_, ranks_, settings.timeout_seconds + bench::kExtraWaitSeconds) {
  ranks_.require_room(2 * largest);
  const bench::LocalRank& rank = ranks_.local.front();
  buffers_.bytes = largest;
  for (auto* side : {&buffers_.send, &buffers_.recv}) {
    side->push_back(registered ? library_->allocate(rank, largest) : rank.allocate(largest));
  }
  for (const bool in_place : {false, true}) meter_.fill({.in_place = in_place}, buffers_);
  const auto first = connect({.group = {1, 1}});
  group_ = {ranks_.total, first->info().value().nodes,
            ranks_.on_gpu() ? static_cast<int>(ranks_.sites.size()) : 0, settings.peer_mapping};
  first->close();
}

/// The library gets a candidate as it will get the result: from a file.
std::unique_ptr<bench::Communicator> Trials::connect(const Tuning& tuning) {
  const std::string json = tuning_json({"", "", {tuning}});
  const Fd file(::memfd_create("tuning", MFD_CLOEXEC));
  if (!file || ::write(file.get(), json.data(), json.size()) != std::ssize(json)) {
    fail_errno("writing a candidate");
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): run_tune has set it, so the environment doesn't move
  ::setenv("RINGFENCE_TUNING", text("/proc/self/fd/{}", file.get()).c_str(), 1);
  auto communicator = library_->connect(ranks_, rfAlgoAuto);
  communicator->register_buffers(buffers_, options_.registration);
  return communicator;
}

Times Trials::time(std::span<const Tuning> candidates, std::span<const Point> points, bool check) {
  options_.checks = check ? 1 : 0;
  std::vector<bench::Contender> contenders;
  for (const Tuning& candidate : candidates) {
    contenders.push_back({communicators_.emplace_back(connect(candidate)).get(), &buffers_});
  }
  Times times;
  for (const Point& point : points) {
    const bench::Case what{.operation = static_cast<bench::Operation>(point.collective)};
    const bench::Shape shape{what, ranks_.total, point.bytes / size_of(what.type)};
    std::vector<bench::Summary>& row = times.emplace_back();
    for (const bench::Score& score : meter_.measure(shape, contenders).scores) {
      if (score.wrong.value_or(0) != 0) {
        fail(rfInternalError, "{} of {} bytes gave a wrong result; run `ringfence doctor`",
             what.name(), shape.bytes());
      }
      row.push_back(score.seconds);
    }
  }
  for (const auto& communicator : communicators_) communicator->close();
  communicators_.clear();
  return times;
}

void Trials::say(const std::string& progress) {
  if (ranks_.team.process != 0) return;
  std::printf("%4.0f s  %s\n", watch_.seconds(), progress.c_str());
  (void)std::fflush(stdout);
}

}  // namespace rf::tune
