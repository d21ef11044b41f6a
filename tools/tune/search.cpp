#include "search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "schedule/cost.hpp"

namespace rf::tune {
namespace {

using bench::Summary;

constexpr double kNoise = 1.04;
constexpr double kLeastMeanGain = 1.02;
constexpr int kMostVerifications = 3;
constexpr uint64_t kKiB = 1024;
/// Past this, one hop's extra bytes cost more than any latency.
constexpr uint64_t kMostEagerBytes = 1024 * kKiB;
constexpr std::array kCollectives{Collective::AllReduce, Collective::AllGather,
                                  Collective::ReduceScatter, Collective::Broadcast,
                                  Collective::Reduce};

bool clearly_faster(const Summary& a, const Summary& b) {
  return a.median * kNoise < b.median && a.least * kNoise < b.least;
}

/// The geometric mean of candidate 0's time over that one's.
double gain_of(std::span<const std::vector<Summary>> times, size_t candidate) {
  double logs = 0;
  for (const auto& row : times) logs += std::log(row[0].median / row[candidate].median);
  return std::exp(logs / static_cast<double>(times.size()));
}

/// The points at which that candidate is slower than candidate 0.
std::vector<Point> losses_of(const Times& times, size_t candidate, std::span<const Point> points) {
  std::vector<Point> lost;
  for (size_t i = 0; i < points.size(); ++i) {
    if (clearly_faster(times[i][0], times[i][candidate])) lost.push_back(points[i]);
  }
  return lost;
}

bool changes_nothing(const Tuning& tuning) {
  return !tuning.blocks && !tuning.packet_limit && !tuning.step_bytes && tuning.rules.empty();
}

class Search {
 public:
  Search(const Tuning::Group& group, uint64_t largest, Timer& timer)
      : best_{group}, largest_(largest), timer_(timer) {}

  Outcome run() {
    const Tuning::Group& group = best_.group;
    if (group.gpus > 0) try_values("blocks", &Tuning::blocks, {4, 8, 16, 32, 64});
    if (group.gpus > 0 && group.peer_mapping) {
      try_values("the packet limit", &Tuning::packet_limit,
                 {32 * kKiB, 128 * kKiB, 512 * kKiB, 2048 * kKiB, 8192 * kKiB});
    }
    try_values("the pipeline step", &Tuning::step_bytes,
               {16 * kKiB, 32 * kKiB, 64 * kKiB, 128 * kKiB, 256 * kKiB, 1024 * kKiB});
    for (const Collective collective : kCollectives) try_algorithms(collective);
    return verify();
  }

 private:
  /// 8 bytes, and from 256 on in steps of `factor`.
  [[nodiscard]] std::vector<Point> points_of(Collective collective, uint64_t factor) const {
    const uint64_t parts = cuts_one_buffer(collective) ? 1 : best_.group.ranks;
    std::vector<Point> points;
    for (uint64_t bytes = 8; bytes * parts <= largest_;
         bytes = std::max<uint64_t>(bytes * factor, 256)) {
      points.push_back({collective, bytes});
    }
    return points;
  }

  [[nodiscard]] std::vector<Point> all_points(std::span<const Collective> collectives,
                                              uint64_t factor) const {
    std::vector<Point> all;
    for (const Collective collective : collectives) {
      std::ranges::copy(points_of(collective, factor), std::back_inserter(all));
    }
    return all;
  }

  /// Among many points some lose by chance, so those are timed again.
  std::vector<Point> confirm(std::vector<Point> lost, const Tuning& base, const Tuning& other) {
    for (int again = 0; again < 2 && !lost.empty(); ++again) {
      lost = losses_of(timer_.time(std::array{base, other}, lost, false), 1, lost);
    }
    return lost;
  }

  void try_values(const char* what, std::optional<uint64_t> Tuning::* field,
                  std::initializer_list<uint64_t> values) {
    std::vector<Tuning> candidates{best_};
    for (const uint64_t value : values) candidates.emplace_back(best_).*field = value;
    const std::vector<Point> points = all_points(std::span(kCollectives).first(3), 4);
    const Times times = timer_.time(candidates, points, false);
    std::vector<size_t> order(values.size());
    std::iota(order.begin(), order.end(), 1);
    std::ranges::sort(order, std::greater{}, [&](size_t i) { return gain_of(times, i); });
    for (const size_t i : order) {
      if (gain_of(times, i) < kLeastMeanGain) break;
      if (!confirm(losses_of(times, i, points), best_, candidates[i]).empty()) continue;
      best_ = candidates[i];
      return timer_.say(
          text("{}: {}, {:.2f} times as fast", what, std::data(values)[i - 1], gain_of(times, i)));
    }
    timer_.say(text("{}: the default", what));
  }

  /// A rule covers the sizes between two points, so it must do well at both.
  void try_algorithms(Collective collective) {
    const std::vector<Point> points = points_of(collective, 2);
    const std::array<Tuning::Rule, 4> kinds{{{collective, 0, kMaxBufferBytes, rfAlgoDirect},
                                             {collective, 0, kMostEagerBytes, rfAlgoDirect, true},
                                             {collective, 0, kMaxBufferBytes, rfAlgoRing},
                                             {collective, 0, kMaxBufferBytes, rfAlgoTree}}};
    std::vector<Tuning> candidates{best_};
    for (const Tuning::Rule& kind : kinds) candidates.emplace_back(best_).rules = {kind};
    const Times times = timer_.time(candidates, points, false);
    int changed = 0;
    for (size_t top = 1; top < points.size(); ++top) {
      const auto ends = std::span(times).subspan(top - 1, 2);
      size_t winner = 0;
      for (size_t i = 1; i < candidates.size(); ++i) {
        const auto wins = [i](const auto& row) { return clearly_faster(row[i], row[0]); };
        const auto loses = [i](const auto& row) { return clearly_faster(row[0], row[i]); };
        if (kinds[i - 1].covers(collective, points[top].bytes) && std::ranges::any_of(ends, wins) &&
            std::ranges::none_of(ends, loses) &&
            gain_of(ends, i) > kNoise * gain_of(ends, winner)) {
          winner = i;
        }
      }
      if (winner == 0) continue;
      Tuning::Rule& rule = best_.rules.emplace_back(kinds[winner - 1]);
      rule.above = top == 1 ? 0 : points[top - 1].bytes;
      rule.up_to = points[top].bytes;
      ++changed;
    }
    timer_.say(text("{}: another algorithm at {} of {} sizes", name(collective), changed,
                    std::max<size_t>(points.size(), 1) - 1));
  }

  /// Times the whole against the defaults, and takes back what makes any point slower.
  Outcome verify() {
    const Tuning defaults{best_.group};
    const std::vector<Point> points = all_points(kCollectives, 2);
    for (int round = 0; round < kMostVerifications && !changes_nothing(best_); ++round) {
      const Times times = timer_.time(std::array{defaults, best_}, points, true);
      const std::vector<Point> lost = confirm(losses_of(times, 1, points), defaults, best_);
      timer_.say(
          text("against the defaults: slower at {} of {} sizes", lost.size(), points.size()));
      if (lost.empty()) {
        std::vector<double> gains;
        for (const auto& row : times) gains.push_back(row[0].median / row[1].median);
        return {best_, gain_of(times, 1), std::ranges::min(gains), std::ranges::max(gains)};
      }
      for (const Point& point : lost) {
        const auto covers = [&](const Tuning::Rule& rule) {
          return rule.covers(point.collective, point.bytes);
        };
        if (std::erase_if(best_.rules, covers) == 0)
          best_ = {.group = best_.group, .rules = best_.rules};
      }
    }
    return {defaults};
  }

  Tuning best_;
  uint64_t largest_;
  Timer& timer_;
};

}  // namespace

Outcome search(const Tuning::Group& group, uint64_t largest, Timer& timer) {
  return Search(group, largest, timer).run();
}

}  // namespace rf::tune
