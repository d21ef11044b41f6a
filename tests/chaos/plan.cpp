#include "chaos/plan.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "base/types.hpp"
#include "support/random.hpp"

namespace rf::test {
namespace {

constexpr size_t kMostRounds = 5;

/// A fault costs about the square of the ranks, so few campaigns are large.
int draw_ranks(Random& random, int least, int most) {
  int ceiling = std::max(least, 8);
  while (ceiling < most && random.one_in(4)) ceiling *= 2;
  const int floor = ceiling > 8 ? std::max(least, ceiling / 2) : least;
  ceiling = std::min(ceiling, most);
  return random.one_in(4) ? ceiling : floor + random.below(ceiling - floor + 1);
}

Round draw_round(Random& random, const Slots& members) {
  const int ranks = static_cast<int>(members.size());
  Round round{random.next(), random.below(Activity::Recover), members, 0, {}};
  const bool makes = round.activity == Activity::Creation || round.activity == Activity::Grow;
  const size_t faults = ranks > 2 && random.one_in(2) ? 2 : 1;
  while (round.faults.size() < faults) {
    // The lowest rank serves meetings and leads agreements.
    const int slot = members[random.below(random.one_in(3) ? 2 : ranks)];
    if (round.fault_of(slot) != nullptr) continue;
    round.faults.push_back({slot, random.pick({Blow::Kill, Blow::Stop, Blow::Abort}),
                            random.below(1000) / 1000.0,
                            !round.faults.empty() && !makes && random.one_in(2)});
  }
  if (round.activity != Activity::Grow) return round;
  const int first_spared = round.spared(members).front();
  const auto after_it = members.end() - std::ranges::find(members, first_spared) - 1;
  if (after_it == 0) return draw_round(random, members);
  round.newcomers = 1 + random.below(std::min<int>(static_cast<int>(after_it), 3));
  return round;
}

}  // namespace

Slots Round::spared(Slots slots) const {
  std::erase_if(slots, [&](int slot) { return fault_of(slot) != nullptr; });
  return slots;
}

const Fault* Round::fault_of(int slot) const {
  const auto found = std::ranges::find(faults, slot, &Fault::slot);
  return found == faults.end() ? nullptr : &*found;
}

std::string Round::describe() const {
  std::string words = text("{} on {} ranks, {} of them new", kActivityNames.at(size_t(activity)),
                           members.size(), newcomers);
  for (const Fault& fault : faults) {
    words += text("; {} slot {}{}", kBlowNames.at(size_t(fault.blow)), fault.slot,
                  fault.in_recover ? " as it recovers" : "");
  }
  return words;
}

Plan::Plan(uint64_t seed, int least_ranks, int most_ranks) {
  Random random(seed);
  ranks = draw_ranks(random, least_ranks, most_ranks);
  if (ranks > kMaxNodeRanks || random.one_in(2)) {
    const int most = std::min(ranks - 1, 16);
    const int least = std::max(1, ranks / 16);
    const int size = least + random.below(most - least + 1);
    nodes = random.one_in(2) ? text("{}", size) : text("{},{}", 1 + random.below(most), size);
    even = nodes == text("{}", size) && ranks % size == 0;
  }
  Slots members(ranks);
  std::iota(members.begin(), members.end(), 0);
  while (members.size() > 1 && rounds.size() < kMostRounds) {
    members = rounds.emplace_back(draw_round(random, members)).spared(members);
  }
}

}  // namespace rf::test
