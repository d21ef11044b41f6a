// What happens in one campaign of the chaos test. Every process derives it from the seed.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace rf::test {

enum class Blow : uint8_t { Kill, Stop, Abort };
inline constexpr std::array kBlowNames{"kill", "stop", "abort"};

/// No round is planned for Recover: a second blow may wait for it.
enum class Activity : uint8_t { Creation, Collectives, Split, Shrink, Grow, Recover };
inline constexpr std::array kActivityNames{"creation", "collectives", "split",
                                           "shrink",   "grow",        "recover"};

/// A process is known by its first rank, its slot. Lists of slots ascend, as the ranks do.
using Slots = std::vector<int>;

struct Fault {
  int slot;
  Blow blow;
  double delay;     ///< in units of the time that a creation takes
  bool in_recover;  ///< the delay counts from its first rfCommRecover
};

struct Round {
  uint64_t seed;
  Activity activity;
  Slots members;
  int newcomers;  ///< Grow: the last of the members, who leave first
  std::vector<Fault> faults;

  /// Those of `slots` that no fault hits.
  [[nodiscard]] Slots spared(Slots slots) const;
  [[nodiscard]] const Fault* fault_of(int slot) const;
  [[nodiscard]] std::string describe() const;
};

struct Plan {
  Plan(uint64_t seed, int least_ranks, int most_ranks);

  int ranks;
  std::string nodes;  ///< as RINGFENCE_NODE_SIZES
  bool even = true;
  std::vector<Round> rounds;

  [[nodiscard]] double timeout_seconds() const { return 3 + ranks * (nodes.empty() ? 0.1 : 0.2); }
};

}  // namespace rf::test
