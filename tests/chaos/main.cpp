// Kills, stops and aborts CPU ranks at random moments. Every survivor must recover with the same
// members and right sums, and leave no descriptor, thread or mapping behind.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <map>

#include "base/error.hpp"
#include "chaos/member.hpp"
#include "support/board.hpp"
#include "support/random.hpp"

namespace rf::test {
namespace {

struct Choices {
  uint64_t seed = 1;
  uint64_t first = 0;
  int faults = 100;
  int jobs = 4;
  int least_ranks = 2;
  int most_ranks = kMostRanks;
};

void say(const std::string& line) {
  std::puts(line.c_str());
  static_cast<void>(std::fflush(stdout));
}

/// The process ends with its parent. If `body` throws, it says so and exits with 1.
template <class Body>
pid_t spawn(const std::string& name, Body body) {
  const pid_t child = fork();
  if (child < 0) fail_errno("fork");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
    _exit(0);
  } catch (const std::exception& error) {
    say(text("FAIL {}: {}", name, error.what()));
    _exit(1);
  }
}

void direct(const Plan& plan, const std::string& name, Tally& tally) {
  setenv("RINGFENCE_NODE_SIZES", plan.nodes.c_str(), 1);
  const Board& shared = board();
  std::map<int, pid_t> running;
  for (int slot = 0; slot < plan.ranks; ++slot) {
    running[slot] = spawn(text("{}, slot {}", name, slot), [&] { take_part(plan, slot, tally); });
  }
  const auto has_ended = [&](const std::pair<const int, pid_t>& member) {
    int status = 0;
    if (waitpid(member.second, &status, WNOHANG) == 0) return false;
    if (status == 0 || (status == SIGKILL && shared.seats.at(member.first).doomed)) return true;
    fail(rfInternalError, "slot {} ended with status {:#x}", member.first, status);
  };
  const auto longest = static_cast<int64_t>(30'000 + 10'000 * plan.timeout_seconds());
  int64_t moved_at = milliseconds_now();
  for (uint64_t progress = 0; !running.empty(); sleep_milliseconds(20)) {
    std::erase_if(running, has_ended);
    const auto over = static_cast<size_t>(shared.notes[kRoundsOver]);
    for (const Round& round : std::span(plan.rounds).first(over)) {
      for (const Fault& fault : round.faults) {
        if (running.contains(fault.slot)) kill(running[fault.slot], SIGCONT);
      }
    }
    if (std::exchange(progress, shared.progress) != progress) moved_at = milliseconds_now();
    if (milliseconds_now() - moved_at < longest) continue;
    fail(rfTimeout, "{} processes hang, from slot {} on, in round {}", running.size(),
         running.begin()->first, over);
  }
}

void report(const Tally& tally, const std::map<std::string, int>& kinds) {
  say(text("{:<12} {:>6} {:>6} {:>6}", "landed in", kBlowNames[0], kBlowNames[1], kBlowNames[2]));
  for (size_t i = 0; i < tally.size(); ++i) {
    const auto& row = tally.at(i);
    say(text("{:<12} {:>6} {:>6} {:>6}", kActivityNames.at(i), row[0].load(), row[1].load(),
             row[2].load()));
  }
  for (const auto& [kind, faults] : kinds) say(text("{}: {}", kind, faults));
}

int run(const Choices& choices) {
  void* memory =
      mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_errno("mmap");
  Tally& tally = *new (memory) Tally{};
  std::map<std::string, int> kinds;
  std::map<pid_t, int> running;  // with their share of the jobs
  int busy = 0;
  int failed = 0;
  const auto await_one = [&] {
    int status = 0;
    busy -= running.extract(wait(&status)).mapped();
    failed += status == 0 ? 0 : 1;
  };
  int faults = 0;
  uint64_t campaign = choices.first;
  for (; faults < choices.faults; ++campaign) {
    const Plan plan(mix(choices.seed, campaign), choices.least_ranks, choices.most_ranks);
    const int share = std::min(choices.jobs, 1 + plan.ranks * choices.jobs / kMostRanks);
    while (busy + share > choices.jobs) await_one();
    const std::string name =
        text("campaign {} ({} ranks, nodes \"{}\")", campaign, plan.ranks, plan.nodes);
    running[spawn(name, [&] { direct(plan, name, tally); })] = share;
    busy += share;
    for (const Round& round : plan.rounds) {
      const int count = static_cast<int>(round.faults.size());
      faults += count;
      kinds[count == 1 ? "alone" : "in pairs"] += count;
      kinds[plan.nodes.empty() ? "on one node"
            : plan.even        ? "on even nodes"
                               : "on uneven nodes"] += count;
      kinds[text("up to {:>3} ranks", std::bit_ceil(round.members.size()))] += count;
    }
  }
  while (!running.empty()) await_one();
  report(tally, kinds);
  say(text("{} faults in {} campaigns, of which {} failed", faults, campaign - choices.first,
           failed));
  return failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace rf::test

int main(int argc, char** argv) try {
  rf::test::Choices choices;
  CLI::App app("Makes faults in campaigns of up to five rounds, each with its own processes");
  const CLI::Range ranks(2, rf::test::kMostRanks);
  app.add_option("--seed", choices.seed);
  app.add_option("--first", choices.first, "the number of the first campaign, to repeat one");
  app.add_option("--faults", choices.faults, "at least this many")->check(CLI::PositiveNumber);
  app.add_option("--jobs", choices.jobs, "small campaigns at a time")->check(CLI::Range(1, 256));
  app.add_option("--least-ranks", choices.least_ranks)->check(ranks);
  app.add_option("--most-ranks", choices.most_ranks)->check(ranks);
  CLI11_PARSE(app, argc, argv);
  choices.most_ranks = std::max(choices.most_ranks, choices.least_ranks);
  setenv("RINGFENCE_BACKEND", "host", 1);
  setenv("RINGFENCE_SOCKET_IFNAME", "lo", 1);
  setenv("RINGFENCE_IB_DISABLE", "1", 1);
  setenv("UCX_NET_DEVICES", "lo", 1);
  return rf::test::run(choices);
} catch (const std::exception& error) {
  rf::test::say(error.what());
  return 1;
}
