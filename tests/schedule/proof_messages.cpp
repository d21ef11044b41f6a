// Messages meet the right receives, and no rank waits for ever.
#include <algorithm>
#include <array>
#include <numeric>

#include "schedule/proof.hpp"

namespace rf::test {
namespace {

using Stop = Wires::Stop;

/// The order of a single round, which is also that of the low-latency path.
std::vector<const Stop*> by_lag(const std::vector<Stop>& stops) {
  std::vector<const Stop*> order;
  order.reserve(stops.size());
  for (const Stop& stop : stops) order.push_back(&stop);
  std::ranges::stable_sort(order, {}, [](const Stop* stop) { return stop->step->lag; });
  return order;
}

/// Numbers each rank's sends, and returns each link's in the order of a single round.
std::vector<std::vector<uint32_t>> list_sends(Wires& wires) {
  std::vector<std::vector<uint32_t>> sent;
  for (int rank = 0; rank < std::ssize(wires.stops); ++rank) {
    const auto first_link = std::ssize(wires.links);
    for (const Stop* stop : by_lag(wires.stops[rank])) {
      uint32_t end = stop->sends;
      for (const Ref& target : stop->step->targets) {
        if (!is_send(target)) continue;
        const std::pair<int, int> pair{rank, target.peer};
        const auto link = static_cast<uint32_t>(
            std::find(wires.links.begin() + first_link, wires.links.end(), pair) -
            wires.links.begin());
        if (link == sent.size()) {
          wires.links.push_back(pair);
          sent.emplace_back();
        }
        sent[link].push_back(wires.ends[end++] = wires.messages.size());
        wires.messages.push_back({link, stop->step, &target});
      }
    }
  }
  return sent;
}

void tie_receives(Wires& wires, const std::vector<std::vector<uint32_t>>& sent) {
  const size_t ranks = wires.stops.size();
  std::vector<std::vector<uint32_t>> links_to(ranks);
  for (uint32_t link = 0; link < sent.size(); ++link) {
    links_to[wires.links[link].second].push_back(link);
  }
  std::vector<uint32_t> taken(sent.size());
  std::vector<int> link_from(ranks, -1);
  for (size_t rank = 0; rank < ranks; ++rank) {
    for (const uint32_t link : links_to[rank]) link_from[wires.links[link].first] = link;
    for (const Stop* stop : by_lag(wires.stops[rank])) {
      uint32_t end = stop->receives;
      for (const Ref& source : stop->step->sources) {
        if (!is_receive(source)) continue;
        const int link = link_from[source.peer];
        if (link < 0 || taken[link] == sent[link].size()) {
          flaw("rank {} waits for a message that rank {} never sends", rank, source.peer);
        }
        const Ref& target = *wires.messages[wires.ends[end++] = sent[link][taken[link]++]].target;
        if ((target.place == Place::Link) != (source.place == Place::Link) ||
            target.chunk != source.chunk || target.form != source.form) {
          flaw("ranks {} and {} disagree on a message", source.peer, rank);
        }
      }
    }
    for (const uint32_t link : links_to[rank]) {
      link_from[wires.links[link].first] = -1;
      if (taken[link] < sent[link].size()) flaw("rank {} leaves a message on a link", rank);
    }
  }
}

/// Walks one rank through the loops that step.hpp gives.
class Walk {
 public:
  Walk(const std::vector<Stop>& stops, const std::vector<uint32_t>& calls, uint32_t width)
      : stops_(stops), calls_(calls), width_(width) {
    for (const Stop& stop : stops) most_lag_ = std::max(most_lag_, stop.step->lag);
    if (stops.empty()) call_ = calls.size();
    enter();
  }

  [[nodiscard]] bool done() const { return call_ == calls_.size(); }
  [[nodiscard]] const Stop& stop() const { return stops_[step_]; }
  [[nodiscard]] size_t call() const { return call_; }
  /// Counted over all calls.
  [[nodiscard]] uint32_t round() const { return earlier_rounds_ + rounds_.begin; }

  void advance() {
    if (++rounds_.begin < rounds_.end) return;
    next_step();
    enter();
  }

 private:
  void enter() {
    for (; !done(); next_step()) {
      rounds_ = rounds_in_pipeline_step(pipeline_step_, stop().step->lag, calls_[call_], width_);
      if (rounds_.begin < rounds_.end) return;
    }
  }

  void next_step() {
    if (++step_ < stops_.size()) return;
    step_ = 0;
    if (++pipeline_step_ < pipeline_steps(calls_[call_], width_, most_lag_)) return;
    pipeline_step_ = 0;
    earlier_rounds_ += calls_[call_++];
  }

  const std::vector<Stop>& stops_;
  const std::vector<uint32_t>& calls_;
  uint32_t width_;
  uint32_t most_lag_ = 0;
  size_t call_ = 0;
  uint32_t earlier_rounds_ = 0;
  uint32_t pipeline_step_ = 0;
  size_t step_ = 0;
  Rounds rounds_{};
};

class Fifos {
 public:
  explicit Fifos(const Wires& wires)
      : wires_(wires), fifos_(wires.links.size()), waits_on_(wires.stops.size(), kNone) {
    ready.resize(wires.stops.size());
    std::iota(ready.begin(), ready.end(), 0);
  }

  /// Runs the step if its messages are there and its targets have room.
  bool try_step(int rank, const Stop& stop, uint32_t round) {
    for (uint32_t end = stop.receives; end < stop.end; ++end) {
      const uint32_t link = wires_.messages[wires_.ends[end]].link;
      const uint32_t held = fifos_[link].sent - fifos_[link].taken;
      if (held == (end < stop.sends ? 0 : kSlotsPerLink)) {
        waits_on_[rank] = link;
        return false;
      }
    }
    for (uint32_t end = stop.receives; end < stop.end; ++end) {
      const std::pair item{wires_.ends[end], round};
      const uint32_t link = wires_.messages[item.first].link;
      Fifo& fifo = fifos_[link];
      const auto [from, to] = wires_.links[link];
      if (end >= stop.sends) {
        fifo.slots[fifo.sent++ % kSlotsPerLink] = item;
      } else if (fifo.slots[fifo.taken++ % kSlotsPerLink] != item) {
        flaw("rank {} takes rank {}'s messages out of order", to, from);
      }
      const int other = rank == from ? to : from;
      if (waits_on_[other] == link) {
        waits_on_[other] = kNone;
        ready.push_back(other);
      }
    }
    return true;
  }

  std::vector<int> ready;

 private:
  static constexpr uint32_t kNone = UINT32_MAX;
  struct Fifo {
    std::array<std::pair<uint32_t, uint32_t>, kSlotsPerLink> slots;  ///< message and round
    uint32_t sent = 0;
    uint32_t taken = 0;
  };

  const Wires& wires_;
  std::vector<Fifo> fifos_;
  std::vector<uint32_t> waits_on_;
};

}  // namespace

Wires::Wires(const Plan& plan) : interleave(plan.schedules.front().interleave) {
  uint32_t count = 0;
  for (const Schedule& schedule : plan.schedules) {
    std::vector<Stop>& own = stops.emplace_back();
    own.reserve(schedule.steps.size());
    for (const Step& step : schedule.steps) {
      const uint32_t sends = count + std::ranges::count_if(step.sources, is_receive);
      const uint32_t end = sends + std::ranges::count_if(step.targets, is_send);
      own.push_back({&step, std::exchange(count, end), sends, end});
    }
  }
  ends.resize(count);
  messages.reserve(count / 2);
  tie_receives(*this, list_sends(*this));
}

std::vector<std::pair<int, const Stop*>> Wires::run(const std::vector<uint32_t>& calls) const {
  std::vector<Walk> walks;
  walks.reserve(stops.size());
  for (const std::vector<Stop>& own : stops) walks.emplace_back(own, calls, interleave);
  Fifos fifos(*this);
  std::vector<std::pair<int, const Stop*>> order;
  while (!fifos.ready.empty()) {
    const int rank = fifos.ready.back();
    fifos.ready.pop_back();
    Walk& walk = walks[rank];
    for (; !walk.done() && fifos.try_step(rank, walk.stop(), walk.round()); walk.advance()) {
      if (walk.round() == 0) order.emplace_back(rank, &walk.stop());
    }
  }
  for (size_t rank = 0; rank < walks.size(); ++rank) {
    if (walks[rank].done()) continue;
    flaw("deadlock: rank {} is stuck in a call of {} rounds", rank, calls[walks[rank].call()]);
  }
  return order;
}

}  // namespace rf::test
