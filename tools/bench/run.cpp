#include "run.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <optional>
#include <string_view>

#include "base/error.hpp"
#include "creation.hpp"
#include "floor.hpp"
#include "library.hpp"
#include "meter.hpp"
#include "report.hpp"
#include "suite.hpp"

namespace rf::bench {
namespace {

/// The variables that can change a result.
std::vector<std::pair<std::string, std::string>> settings_in_environment(bool with_peer) {
  std::vector<std::pair<std::string, std::string>> found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view line = *entry;
    const size_t equals = line.find('=');
    const bool of_peer = line.starts_with("NCCL_") || line.starts_with("RCCL_");
    if ((line.starts_with("RINGFENCE_") || (with_peer && of_peer)) &&
        equals != std::string_view::npos) {
      found.emplace_back(line.substr(0, equals), line.substr(equals + 1));
    }
  }
  std::ranges::sort(found);
  return found;
}

std::optional<int> peer_blocks(const Header& header) {
  for (const auto& [key, value] : header.environment) {
    int blocks = 0;
    if (key == "NCCL_MAX_CTAS" &&
        std::from_chars(value.data(), value.data() + value.size(), blocks).ec == std::errc{}) {
      return blocks;
    }
  }
  return std::nullopt;
}

class Run {
 public:
  Run(const Options& options, Team& team, rfBackend_t backend, double timeout_seconds)
      : options_(options),
        ranks_(team, std::max(options.ranks_per_thread, 1), backend),
        meter_(options, ranks_, timeout_seconds) {}

  /// Returns whether every result was right.
  bool execute() {
    require_sound_options();
    const std::vector<std::vector<Shape>> all = series();
    open_libraries();
    allocate();
    connect();
    Header header = survey();
    if (ranks_.team.process == 0) report_ = std::make_unique<Report>(options_, std::move(header));
    bool right = true;
    for (const std::vector<Shape>& shapes : all) {
      for (const Buffers& buffers : buffers_) meter_.fill(shapes[0].what, buffers);
      for (size_t algorithm = 0; algorithm < ours_.size(); ++algorithm) {
        right = sweep(shapes, algorithm) && right;
      }
    }
    end_report("");
    for (const auto& communicator : ours_) communicator->close();
    if (peer_) peer_->close();
    return right;
  }

  void end_report(const std::string& error) {
    if (const auto report = std::move(report_)) report->finish(error);
  }

 private:
  /// The shapes of each have one Case.
  [[nodiscard]] std::vector<std::vector<Shape>> series() const {
    std::vector<std::vector<Shape>> all;
    if (options_.suite) {
      for (const Shape& shape :
           draw_suite(*options_.suite, ranks_.total, options_.largest_size())) {
        all.push_back({shape});
      }
      return all;
    }
    for (const Case& what : options_.cases(ranks_.total)) {
      all.push_back(shapes_of(what, ranks_.total, options_.sizes));
    }
    return all;
  }

  void require_sound_options() const {
    if (options_.ranks != 0 && options_.ranks != ranks_.total) {
      throw UsageError(text("--ranks is {}, but the launcher's processes hold {}; leave it out",
                            options_.ranks, ranks_.total));
    }
    if (options_.replays > 0 && !ranks_.on_gpu()) {
      throw UsageError("-G replays a GPU graph, but these ranks are on the host; leave it out");
    }
    if (options_.against_mpi() && (ranks_.on_gpu() || ranks_.local.size() > 1)) {
      throw UsageError("--against mpi needs one host rank a process; use --backend host and no -g");
    }
  }

  void open_libraries() {
    libraries_.push_back(open_ringfence());
    if (options_.against_mpi()) {
      libraries_.push_back(open_mpi(*ranks_.team.mpi()));
    } else if (!options_.against.empty()) {
      libraries_.push_back(open_nccl_abi(options_.against, options_.registration));
    }
  }

  void allocate() {
    constexpr size_t kWindowAlignment = 4096;
    const size_t bytes =
        round_up(options_.largest_size() + (options_.suite ? kMostSkew : 0), kWindowAlignment);
    const bool apart = options_.registration == Registration::Symmetric;
    buffers_.resize(apart ? libraries_.size() : 1);
    ranks_.require_room(2 * bytes * buffers_.size());
    // Writing every page now keeps page faults out of the times.
    PatternJob touch{.pattern = make_pattern(rfUint64, false, Op::Sum, 1, 0),
                     .count = bytes / sizeof(uint64_t)};
    for (size_t who = 0; who < buffers_.size(); ++who) {
      buffers_[who].bytes = bytes;
      for (const LocalRank& rank : ranks_.local) {
        for (auto* side : {&buffers_[who].send, &buffers_[who].recv}) {
          side->push_back(apart ? libraries_[who]->allocate(rank, bytes) : rank.allocate(bytes));
          touch.data = side->back().get();
          rank.run(touch);
        }
      }
    }
  }

  void connect() {
    for (const rfAlgorithm_t algorithm : options_.algorithms) {
      ours_.push_back(libraries_.front()->connect(ranks_, algorithm));
      ours_.back()->register_buffers(buffers_.front(), options_.registration);
    }
    if (libraries_.size() == 1) return;
    peer_ = libraries_.back()->connect(ranks_, rfAlgoAuto);
    peer_->register_buffers(buffers_.back(), options_.registration);
  }

  [[nodiscard]] std::vector<Contender> contenders(size_t algorithm) const {
    std::vector<Contender> all{{ours_[algorithm].get(), &buffers_.front()}};
    if (peer_) all.push_back({peer_.get(), &buffers_.back()});
    return all;
  }

  Header survey() {
    Header header;
    std::vector<Library*> libraries;
    for (const auto& library : libraries_) {
      libraries.push_back(library.get());
      header.libraries.push_back(library->description());
    }
    header.on_gpu = ranks_.on_gpu();
    header.processes = ranks_.total / options_.ranks_per_process();
    header.info = *ours_.front()->info();
    header.sites = ranks_.sites;
    header.environment = settings_in_environment(peer_ && !options_.against_mpi());
    if (header.on_gpu) header.peer_blocks = peer_blocks(header);
    header.copy_rate = copy_rate_ = measure_copy_rate(ranks_, buffers_.front());
    if (options_.creations > 0) {
      header.creation = measure_creation(options_, ranks_, meter_, libraries, contenders(0));
    }
    return header;
  }

  bool sweep(const std::vector<Shape>& shapes, size_t algorithm) {
    bool right = true;
    for (const Shape& shape : shapes) {
      Row row;
      row.shape = shape;
      row.asked = options_.algorithms[algorithm];
      row.measurement = meter_.measure(shape, contenders(algorithm));
      if (shape.what.operation != Operation::SendRecv && !shape.what.as_sends) {
        row.picked = ours_[algorithm]->info()->lastAlgorithm;
      }
      if (copy_rate_ && shape.count > 0) row.floor_seconds = shape.floor_bytes() / *copy_rate_;
      for (const Score& score : row.measurement.scores) {
        right = right && score.wrong.value_or(0) == 0;
      }
      if (report_) report_->add(row);
    }
    return right;
  }

  // The communicators come last so that they end first: freeing memory waits for their kernels.
  const Options& options_;
  Ranks ranks_;
  Meter meter_;
  std::optional<double> copy_rate_;
  std::unique_ptr<Report> report_;  ///< only the first process writes
  std::vector<std::unique_ptr<Library>> libraries_;
  std::vector<Buffers> buffers_;
  std::vector<std::unique_ptr<Communicator>> ours_;  ///< one for each algorithm
  std::unique_ptr<Communicator> peer_;
};

}  // namespace

int run(const Options& options, Team& team, rfBackend_t backend, double timeout_seconds) {
  // It outlives the handler, so that the cause is reported before peers see an abort.
  std::optional<Run> state;
  try {
    state.emplace(options, team, backend, timeout_seconds);
    return state->execute() ? 0 : kWrongResult;
  } catch (...) {
    const Failure failure = current_failure();
    team.report(failure);
    try {
      if (state) state->end_report(failure.message.empty() ? "stopped" : failure.message);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first failure is the one to show
    }
    return failure.status;
  }
}

}  // namespace rf::bench
