#include "tune.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "comm/tuned.hpp"
#include "trials.hpp"

namespace rf::tune {
namespace {

namespace fs = std::filesystem;
using bench::UsageError;

/// So that a reader never sees half of one, and a failure leaves the old one.
void replace_file(const std::string& path, const TuningFile& file, bool only_try) {
  const std::string partial = text("{}.{}.partial", path, ::getpid());
  std::ofstream stream(partial);
  stream << tuning_json(file);
  stream.close();
  const int cause = errno;
  if (stream && !only_try) return fs::rename(partial, path);
  std::error_code ignored;
  fs::remove(partial, ignored);
  if (!stream)
    throw UsageError(text("cannot write \"{}\": {}", path, std::generic_category().message(cause)));
}

/// The file at `path`, whose other tunings are kept, or a new one.
TuningFile file_to_extend(const std::string& path, int device) try {
  TuningFile file;
  if (fs::exists(path) && !(fs::is_regular_file(path) && fs::is_empty(path)))
    file = read_tuning_file(path);
  for (const int each : {kHost, device}) {
    require_same_model(file, path, each);
    (each == kHost ? file.cpu : file.gpu) = model_of(each);
  }
  return file;
} catch (const Error& error) {
  throw UsageError(text("{}; it is left as it is, so name another with --output", error.what()));
}

void tune_and_write(const TuneOptions& options, Trials& trials, uint64_t largest, bool writes) {
  const Tuning::Group& group = trials.group();
  if (group.ranks < 2) throw UsageError("one rank has nothing to tune; use --ranks 2 or more");
  if (options.ranks != 0 && options.ranks != group.ranks) {
    throw UsageError(text("--ranks is {}, but the launcher started {}; leave it out", options.ranks,
                          group.ranks));
  }
  if (largest < 256 * static_cast<uint64_t>(group.ranks)) {
    throw UsageError("--max-size leaves a rank less than 256 bytes; use a larger one");
  }
  if (writes) replace_file(options.output, file_to_extend(options.output, trials.device()), true);
  trials.say(text("tuning {}: {}", group.describe(), model_of(trials.device())));
  const Outcome outcome = search(group, largest, trials);
  if (!writes) return;
  TuningFile file = file_to_extend(options.output, trials.device());
  std::erase_if(file.tunings, [&](const Tuning& tuning) { return tuning.group == group; });
  file.tunings.push_back(outcome.tuning);
  replace_file(options.output, file, false);
  trials.say(text("{:.2f} times as fast as the defaults on average, from {:.2f} to {:.2f}",
                  outcome.mean_gain, outcome.least_gain, outcome.most_gain));
  trials.say(text("use it with RINGFENCE_TUNING={}", fs::absolute(options.output).string()));
}

}  // namespace

int run_tune(const TuneOptions& options) try {
  const uint64_t largest = bench::size_in_bytes("--max-size", options.max_size);
  if (largest < 4096 || largest > uint64_t{16} << 30)
    throw UsageError("use a --max-size from 4K to 16G");
  if (options.output.empty()) throw UsageError("--output is empty; name a file");
  ::setenv("RINGFENCE_TUNING", "", 1);  // NOLINT(concurrency-mt-unsafe): there is no other thread
  const Settings settings = Settings::load();
  if (settings.algorithm != rfAlgoAuto || settings.reproducible) {
    throw UsageError(
        "RINGFENCE_ALGO or RINGFENCE_REPRODUCIBLE forces an algorithm; unset it to tune");
  }
  const bench::Work work = [&](bench::Team& team) {
    std::optional<Trials> trials;
    try {
      trials.emplace(team, settings, round_up<uint64_t>(largest, 4096), options.registered);
      tune_and_write(options, *trials, largest, team.process == 0);
      return 0;
    } catch (...) {
      const bench::Failure failure = bench::current_failure();
      team.report(failure);
      return failure.status;
    }
  };
  if (bench::launched_by_mpi()) return bench::run_under_mpi(work);
  return bench::run_forked(
      options.ranks != 0 ? options.ranks : bench::default_ranks(settings.backend),
      settings.timeout_seconds + bench::kExtraWaitSeconds, work);
} catch (const UsageError& error) {
  throw Error(rfInvalidArgument, error.what());
}

}  // namespace rf::tune
