#include "schedule/traffic.hpp"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <unordered_map>

namespace rf {
namespace {

struct Hops {
  uint32_t node = 0;
  uint32_t network = 0;
};

/// Finds the longest chain of messages in one round. A ring across thousands of ranks has tens of
/// millions, so it keeps a byte for each end of one, and not the schedules.
class Chains {
 public:
  Chains(const std::vector<int>& node_of, const Speeds& speeds)
      : node_of_(node_of), speeds_(speeds), ranks_(node_of.size()) {}

  void add(int rank, std::vector<Step> steps) {
    std::ranges::stable_sort(steps, {}, &Step::lag);
    for (const Step& step : steps) {
      for (const Ref& ref : step.sources) {
        if (ref.place == Place::Link || ref.place == Place::PeerOutput) note(rank, ref.peer, 0);
      }
      for (const Ref& ref : step.targets) {
        if (ref.place == Place::Link || ref.place == Place::Token) note(rank, ref.peer, kSend);
      }
    }
    ranks_[rank].events.shrink_to_fit();
  }

  Hops longest() {
    std::vector<int> ready(ranks_.size());
    std::iota(ready.begin(), ready.end(), 0);
    Hops most;
    while (!ready.empty()) {
      const int rank = ready.back();
      ready.pop_back();
      run(rank, ready);
      most = later(most, ranks_[rank].clock);
    }
    return most;
  }

 private:
  static constexpr uint8_t kSend = kMaxLinks;
  static_assert(kMaxLinks == 128, "an event is a link's number and one bit");

  struct Inbox {
    std::vector<Hops> arrivals;
    size_t taken = 0;
  };
  struct Rank {
    std::vector<int> peers;
    std::vector<Inbox> inboxes;
    std::vector<uint8_t> events;
    size_t next = 0;
    int waits_for = -1;
    Hops clock;
  };

  static size_t link_to(Rank& rank, int peer) {
    const size_t link = std::ranges::find(rank.peers, peer) - rank.peers.begin();
    if (link == rank.peers.size()) {
      rank.peers.push_back(peer);
      rank.inboxes.emplace_back();
    }
    return link;
  }

  void note(int rank, int peer, uint8_t kind) {
    ranks_[rank].events.push_back(static_cast<uint8_t>(link_to(ranks_[rank], peer) | kind));
  }

  [[nodiscard]] Hops later(Hops a, Hops b) const {
    const auto time = [&](Hops hops) {
      return (hops.node * speeds_.node_latency) + (hops.network * speeds_.network_latency);
    };
    return time(b) > time(a) ? b : a;
  }

  void run(int rank, std::vector<int>& ready) {
    Rank& self = ranks_[rank];
    for (; self.next < self.events.size(); ++self.next) {
      const uint8_t event = self.events[self.next];
      const int peer = self.peers[event % kSend];
      if (event >= kSend) {
        Hops arrival = self.clock;
        ++(node_of_[peer] == node_of_[rank] ? arrival.node : arrival.network);
        Rank& other = ranks_[peer];
        const size_t link = link_to(other, rank);
        other.inboxes[link].arrivals.push_back(arrival);
        if (other.waits_for == rank) {
          other.waits_for = -1;
          ready.push_back(peer);
        }
        continue;
      }
      Inbox& inbox = self.inboxes[event];
      if (inbox.arrivals.empty()) {
        self.waits_for = peer;
        return;
      }
      self.clock = later(self.clock, inbox.arrivals[inbox.taken]);
      if (++inbox.taken == inbox.arrivals.size()) {
        inbox.arrivals.clear();
        inbox.taken = 0;
      }
    }
  }

  const std::vector<int>& node_of_;
  Speeds speeds_;
  std::vector<Rank> ranks_;
};

/// Chunks between pairs of ranks.
class Tally {
 public:
  void add(int from, int to, uint64_t chunks) {
    chunks_[(int64_t{from} * kMaxRanks) + to] += chunks;
  }

  void add(int rank, const Schedule& schedule, uint32_t wide_ratio) {
    for (const Step& step : schedule.steps) {
      for (const Ref& ref : step.sources) {
        if (ref.place == Place::PeerInput || ref.place == Place::PeerOutput) add(ref.peer, rank, 1);
      }
      for (const Ref& ref : step.targets) {
        if (ref.place == Place::Link || ref.place == Place::PeerOutput) {
          add(rank, ref.peer, ref.form == Form::Wide ? wide_ratio : 1);
        }
      }
    }
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& [key, chunks] : chunks_) {
      visit(static_cast<int>(key / kMaxRanks), static_cast<int>(key % kMaxRanks), chunks);
    }
  }

 private:
  std::unordered_map<int64_t, uint64_t> chunks_;
};

std::vector<int> node_of_each_rank(const Placement& placement) {
  std::vector<int> node_of(placement.ranks);
  for (int node = 0; node < std::ssize(placement.nodes); ++node) {
    for (const int rank : placement.nodes[node].ranks) node_of[rank] = node;
  }
  return node_of;
}

void add_up_pairs(Traffic& traffic, const std::vector<int>& node_of, size_t nodes) {
  traffic.node_sends.resize(nodes);
  traffic.node_receives.resize(nodes);
  std::vector<double> sends(node_of.size());
  std::vector<double> receives(node_of.size());
  for (const auto& [from, to, share] : traffic.pairs) {
    const bool local = node_of[from] == node_of[to];
    (local ? sends[from] : traffic.node_sends[node_of[from]]) += share;
    (local ? receives[to] : traffic.node_receives[node_of[to]]) += share;
  }
  using std::ranges::max;
  traffic.load.rank = max(max(sends), max(receives));
  traffic.load.network = max(max(traffic.node_sends), max(traffic.node_receives));
}

}  // namespace

Traffic count_traffic(const Placement& placement, Shape shape, uint32_t wide_ratio) {
  const std::vector<int> node_of = node_of_each_rank(placement);
  const int variants = variant_count(placement, shape);
  Traffic traffic;
  Load& load = traffic.load;
  Chains chains(node_of, Speeds(placement));
  Tally all;
  for (shape.variant = 0; shape.variant < variants; ++shape.variant) {
    Tally one;
    for (int rank = 0; rank < placement.ranks; ++rank) {
      Schedule schedule = build_schedule(placement, shape, rank);
      load.chunk = shape.collective == Collective::Barrier ? 0 : 1.0 / schedule.chunks / variants;
      one.add(rank, schedule, wide_ratio);
      if (shape.variant == 0) chains.add(rank, std::move(schedule.steps));
    }
    one.for_each([&](int from, int to, uint64_t chunks) {
      all.add(from, to, chunks);
      if (node_of[from] == node_of[to]) load.link = std::max(load.link, chunks * load.chunk);
    });
  }
  all.for_each([&](int from, int to, uint64_t chunks) {
    traffic.pairs.push_back({from, to, chunks * load.chunk});
  });
  std::ranges::sort(traffic.pairs, {},
                    [](const Traffic::Pair& pair) { return std::pair(pair.from, pair.to); });
  add_up_pairs(traffic, node_of, placement.nodes.size());
  const Hops hops = chains.longest();
  load.node_hops = hops.node;
  load.network_hops = hops.network;
  return traffic;
}

Traffic count_transfers(const Placement& placement, Collective collective, int root) {
  const std::vector<int> node_of = node_of_each_rank(placement);
  Traffic traffic;
  traffic.node_sends.resize(placement.nodes.size());
  traffic.node_receives.resize(placement.nodes.size());
  Load& load = traffic.load;
  load.chunk = 0;  // nothing is forwarded
  for (int from = 0; from < placement.ranks; ++from) {
    if (collective == Collective::Scatter && from != root) continue;
    int first = 0;
    int last = placement.ranks - 1;
    if (collective == Collective::Send) first = last = (from + 1) % placement.ranks;
    if (collective == Collective::Gather) first = last = root;
    for (int to = first; to <= last; ++to) {
      if (node_of[from] != node_of[to]) {
        ++traffic.node_sends[node_of[from]];
        ++traffic.node_receives[node_of[to]];
        load.network_hops = 1;
      } else if (from != to) {
        traffic.pairs.push_back({from, to, 1});
        load.link = 1;
      }
    }
  }
  load.node_hops = load.network_hops == 0 ? load.link : 0;
  add_up_pairs(traffic, node_of, placement.nodes.size());
  return traffic;
}

}  // namespace rf
