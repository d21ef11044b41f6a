#include "report.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace rf::bench {
namespace {

void write(std::FILE* file, const std::string& lines) {
  if (std::fputs(lines.c_str(), file) < 0 || std::fflush(file) != 0) {
    fail_errno("writing the results");
  }
}

}  // namespace

std::string Row::series() const {
  if (shape.what.kind == nullptr) return call();
  return asked == rfAlgoAuto ? shape.what.kind : text("{}, {}", shape.what.kind, name(asked));
}

std::string Row::call() const {
  const Case& what = shape.what;
  std::string words = what.name();
  if (what.operation != Operation::Barrier) words += text(" {}", name(what.type));
  if (what.reduces()) words += text(" {}", name(what.op));
  if (what.has_root()) words += text(", root {}", what.root);
  if (what.in_place) words += ", in place";
  if (!shape.members.empty()) words += text(", {} calls", shape.members.size());
  if (asked != rfAlgoAuto) words += text(", {}", name(asked));
  return words;
}

void Ratios::add(const Row& row) {
  if (rows++ == 0 || row.ratio() < worst) {
    worst = row.ratio();
    worst_bytes = row.shape.bytes();
  }
  sum_of_logs += std::log(row.ratio());
}

double Ratios::geometric_mean() const { return std::exp(sum_of_logs / rows); }

Report::Report(const Options& options, Header header)
    : options_(options), header_(std::move(header)) {
  if (options.checks > 0) totals_.wrong.resize(header_.libraries.size());
  write(notes(), options.format == Format::Json ? header_as_json(options, header_)
                                                : header_as_text(options, header_));
}

std::FILE* Report::notes() const { return options_.format == Format::Csv ? stderr : stdout; }

void Report::add(const Row& row) {
  const bool first = !std::exchange(has_rows_, true);
  const bool new_series = std::exchange(series_, row.series()) != row.series();
  for (size_t who = 0; who < totals_.wrong.size(); ++who) {
    totals_.wrong[who] += row.measurement.scores[who].wrong.value_or(0);
  }
  if (row.peer() != nullptr) {
    auto ratios = std::ranges::find(totals_.ratios, series_, &Ratios::series);
    if (ratios == totals_.ratios.end()) ratios = totals_.ratios.insert(ratios, {series_});
    ratios->add(row);
    overall_.add(row);
  }
  switch (options_.format) {
    case Format::Table:
      return write(stdout, (new_series ? headings_as_text(row) : "") + row_as_text(row));
    case Format::Csv:
      return write(stdout, (first ? headings_as_csv(row) : "") + row_as_csv(row));
    case Format::Json:
      return write(stdout, (first ? "\n" : ",\n") + row_as_json(row));
  }
}

void Report::finish(const std::string& error) {
  if (totals_.ratios.size() > 1) totals_.ratios.push_back(overall_);
  if (options_.format == Format::Json) {
    write(stdout, totals_as_json(totals_, error));
  } else if (error.empty()) {
    write(notes(), totals_as_text(header_, totals_));
  }
}

}  // namespace rf::bench
