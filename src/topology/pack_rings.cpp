// Several rings at once. Give each ring a rate; a channel then has room for so many rings, and a
// backtracking search fits in as many as it can. The rates tried are fractions of the channels'.
#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <tuple>

#include "topology/rings.hpp"

namespace rf {
namespace {

constexpr double kWorthwhileGain = 1.1;  // each further ring costs blocks and latency
constexpr int kMostRates = 12;
constexpr int kAttemptsPerRate = 16;
constexpr int kLinksTriedPerAttempt = 40000;

/// How many times `rate` fits in `gbps`, forgiving rounding.
int room(double gbps, double rate) {
  return static_cast<int>(std::min<double>(std::floor((gbps / rate) + 1e-6), kMaxRings));
}

class Packer {
 public:
  /// Looks for `wanted` rings. `order` breaks ties between links.
  Packer(const LinkGraph& graph, Ring order, uint64_t most_penalty, double rate, int wanted)
      : graph_(graph), order_(std::move(order)), most_penalty_(most_penalty), wanted_(wanted) {
    for (const Conduit& channel : graph.channels()) room_.push_back(room(channel.gbps, rate));
  }

  /// The most rings that it found together.
  std::vector<Ring> search() {
    begin_ring();
    return most_;
  }

 private:
  [[nodiscard]] int room_on(const Link& link) const {
    int least = kMaxRings;
    for (const int channel : link.route) least = std::min(least, room_[channel]);
    return least;
  }

  void take(const Link& link, int count) {
    for (const int channel : link.route) room_[channel] -= count;
  }

  // These three return true when the search is over. They recurse once for each link of each ring.
  // NOLINTBEGIN(misc-no-recursion)
  bool begin_ring() {
    if (rings_.size() > most_.size()) most_ = rings_;
    if (std::ssize(rings_) == wanted_) return true;
    rings_.push_back({0});
    const bool over = extend(1, 0);
    rings_.pop_back();
    return over;
  }

  bool extend(uint64_t visited, uint64_t penalty) {
    const int from = rings_.back().back();
    if (std::ssize(rings_.back()) == graph_.size()) return follow(from, 0, visited, penalty);
    // The link with the most room goes first, which keeps narrow links for the later rings. Then
    // come vertices that cannot close the ring, so that one that can is left for the end.
    std::vector<std::tuple<int, bool, int>> choices;
    for (int i = 0; i < graph_.size(); ++i) {
      if ((visited >> order_[i] & 1U) != 0) continue;
      const Link& link = graph_.link(from, order_[i]);
      const int free = penalty + link.penalty <= most_penalty_ ? room_on(link) : 0;
      if (free > 0) choices.emplace_back(-free, room_on(graph_.link(order_[i], 0)) > 0, i);
    }
    links_left_ -= graph_.size();
    if (links_left_ < 0) return true;
    std::ranges::sort(choices);
    return std::ranges::any_of(choices, [&](auto choice) {
      return follow(from, order_[std::get<2>(choice)], visited, penalty);
    });
  }

  bool follow(int from, int to, uint64_t visited, uint64_t penalty) {
    const Link& link = graph_.link(from, to);
    penalty += link.penalty;
    if (penalty > most_penalty_ || room_on(link) == 0) return false;
    take(link, 1);
    bool over = false;
    if (to == 0) {
      over = begin_ring();
    } else {
      rings_.back().push_back(to);
      over = extend(visited | uint64_t{1} << to, penalty);
      rings_.back().pop_back();
    }
    take(link, -1);
    return over;
  }
  // NOLINTEND(misc-no-recursion)

  const LinkGraph& graph_;
  Ring order_;
  uint64_t most_penalty_;
  int wanted_;
  int links_left_ = kLinksTriedPerAttempt;
  std::vector<int> room_;
  std::vector<Ring> rings_;
  std::vector<Ring> most_;
};

/// Not std::shuffle, whose result differs between standard libraries.
void shuffle(Ring& order, uint64_t& state) {
  for (size_t i = order.size(); i > 1; --i) {
    state = (state * 6364136223846793005U) + 1442695040888963407U;
    std::swap(order[i - 1], order[(state >> 33U) % i]);
  }
}

/// No set of rings carries more than a vertex can send, or than the links between sockets can.
double limit_gbps(const LinkGraph& graph, const Ring& best) {
  double limit = graph.egress_gbps();
  std::set<int> packages;
  for (const int vertex : best) packages.insert(graph.vertex(vertex).package);
  for (size_t i = 0; i < best.size(); ++i) {
    const int from = best[i];
    const Link& link = graph.link(from, best[(i + 1) % best.size()]);
    if (link.path != Path::Socket) continue;
    const double between = graph.channels()[link.route[graph.vertex(from).uplinks.size()]].gbps;
    limit =
        std::min(limit, between * static_cast<double>(packages.size() * (packages.size() - 1)) / 2);
  }
  return limit;
}

/// The rates worth trying: the most promising first, and of those the one with the fewest rings.
std::vector<double> candidate_rates(const LinkGraph& graph, double limit) {
  std::set<double, std::greater<>> distinct;
  for (const Conduit& channel : graph.channels()) {
    for (int share = 1; share <= kMaxRings; ++share) distinct.insert(channel.gbps / share);
  }
  std::vector<double> rates(distinct.begin(), distinct.end());
  std::ranges::stable_sort(rates, std::greater{},
                           [&](double rate) { return std::round(rate * room(limit, rate) * 100); });
  rates.resize(std::min<size_t>(rates.size(), kMostRates));
  return rates;
}

}  // namespace

double gbps_per_ring(const LinkGraph& graph, const std::vector<Ring>& rings) {
  std::vector<int> uses(graph.channels().size());
  double rate = std::numeric_limits<double>::infinity();
  for (const Ring& ring : rings) {
    for (size_t i = 0; i < ring.size(); ++i) {
      for (const int channel : graph.link(ring[i], ring[(i + 1) % ring.size()]).route) {
        rate = std::min(rate, graph.channels()[channel].gbps / ++uses[channel]);
      }
    }
  }
  return rate;
}

std::vector<Ring> pack_rings(const LinkGraph& graph, const Ring& best) {
  std::vector<Ring> packed{best};
  double total = gbps_per_ring(graph, packed);
  const double limit = limit_gbps(graph, best);
  uint64_t state = 0;
  for (const double rate : candidate_rates(graph, limit)) {
    const int wanted = room(limit, rate);
    Ring order = best;
    for (int attempt = 0; attempt < kAttemptsPerRate; ++attempt) {
      if (rate * wanted < total * kWorthwhileGain) break;
      auto rings = Packer(graph, order, ring_penalty(graph, best), rate, wanted).search();
      const auto count = static_cast<double>(rings.size());
      if (count > 0 && count * gbps_per_ring(graph, rings) >= total * kWorthwhileGain) {
        total = count * gbps_per_ring(graph, rings);
        packed = std::move(rings);
      }
      shuffle(order, state);
    }
  }
  return packed;
}

}  // namespace rf
