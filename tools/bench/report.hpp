// The output, written row by row so that a run that is cut short still shows what it measured.
#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "creation.hpp"
#include "meter.hpp"

namespace rf::bench {

/// What is known before the first row. Where there are two of something, Ringfence's comes first.
struct Header {
  std::vector<std::string> libraries;
  bool on_gpu = false;
  int processes = 0;
  rfCommInfo_t info{};  ///< rank 0's
  std::vector<Site> sites;
  std::optional<int> peer_blocks;
  std::vector<std::pair<std::string, std::string>> environment;
  std::optional<double> copy_rate;
  std::vector<CreationCost> creation;
};

struct Row {
  Shape shape;
  rfAlgorithm_t asked = rfAlgoAuto;
  std::optional<rfAlgorithm_t> picked;
  Measurement measurement;
  std::optional<double> floor_seconds;

  [[nodiscard]] const Score& ours() const { return measurement.scores.front(); }
  /// Null without --against.
  [[nodiscard]] const Score* peer() const {
    return measurement.scores.size() > 1 ? &measurement.scores[1] : nullptr;
  }
  /// The peer's time over ours.
  [[nodiscard]] double ratio() const { return peer()->seconds.median / ours().seconds.median; }
  /// In GB/s.
  [[nodiscard]] double algorithm_bandwidth() const {
    return static_cast<double>(shape.bytes()) / ours().seconds.median * 1e-9;
  }
  [[nodiscard]] double bus_bandwidth() const { return algorithm_bandwidth() * shape.bus_factor(); }
  /// The same for all the rows that differ only in size, or that are one kind in the suite.
  [[nodiscard]] std::string series() const;
  [[nodiscard]] std::string call() const;
};

/// The ratios of one series, or of the whole run.
struct Ratios {
  void add(const Row& row);
  [[nodiscard]] double geometric_mean() const;

  std::string series;
  int rows = 0;
  double sum_of_logs = 0;
  double worst = 0;
  size_t worst_bytes = 0;
};

struct Totals {
  std::vector<Ratios> ratios;   ///< empty without --against
  std::vector<uint64_t> wrong;  ///< for each library; empty if nothing was checked
};

class Report {
 public:
  Report(const Options& options, Header header);

  void add(const Row& row);
  /// Ends the output. `error` is empty if the run was whole.
  void finish(const std::string& error);

 private:
  /// In CSV, what isn't a row goes to stderr.
  [[nodiscard]] std::FILE* notes() const;

  const Options& options_;
  Header header_;
  std::string series_;
  bool has_rows_ = false;
  Totals totals_;
  Ratios overall_{"all rows"};
};

// The formats. Each returns whole lines, but for JSON, whose commas depend on what follows.

std::string header_as_text(const Options& options, const Header& header);
std::string headings_as_text(const Row& row);
std::string row_as_text(const Row& row);
std::string totals_as_text(const Header& header, const Totals& totals);

std::string headings_as_csv(const Row& row);
std::string row_as_csv(const Row& row);

std::string header_as_json(const Options& options, const Header& header);
std::string row_as_json(const Row& row);
std::string totals_as_json(const Totals& totals, const std::string& error);

}  // namespace rf::bench
