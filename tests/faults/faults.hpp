// What the tests of faults share: their setups, and what they expect of an error.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "support/fixture.hpp"

namespace rf::test {

/// Those with at least two ranks, a thread for each, that `fits` accepts.
std::vector<Setup> fault_setups(bool (*fits)(const Setup&) = nullptr);
/// The same with a process for each rank. Their suites' names start with Signals.
std::vector<Setup> signal_setups();

/// Runs `body`, and then shows that the same processes get a right sum from a new communicator.
template <class Body>
void run_and_recover(const Setup& setup, Environment environment, Body body) {
  run_ranks(setup, environment, [body](Rank& me) {
    body(me);
    me.meet();
    const Comm comm(me);
    sum_in_arena(me, comm.get(), 1'000).check();
  });
}

using Facts = std::vector<std::string>;

/// `result` is `wanted`, and the message of `comm`, or this thread's, holds all the facts.
void expect_error(rfResult_t result, rfResult_t wanted, rfComm_t comm, const Facts& facts);

/// Whether the message speaks of that rank, alone or in a list, apart from saying whose it is.
bool names_rank(const std::string& message, int rank);

/// As `outcome`. Between nodes a failure takes time to spread, so there it waits for one.
rfResult_t failure(const Rank& me, rfComm_t comm, rfResult_t result);

using Attempt = std::function<rfResult_t(rfComm_t)>;

/// On a new communicator the last rank makes `bad`, and the others a sum of `count` int32.
/// `prepare` comes first, on the last rank, while no call is running.
struct Refusal {
  Attempt bad;
  Facts facts;
  rfResult_t code = rfInvalidBuffer;
  size_t count = 1'000;
  std::function<void(rfComm_t)> prepare = nullptr;
};
void expect_refusal(Rank& me, const Refusal& refusal);

inline bool is_last(const Rank& me) { return me.id == me.size - 1; }

/// A timeout that a test can wait for, and that creation still meets on a busy machine.
rfConfig_t impatient(const Setup& setup);

/// Says that this rank's process is about to end, and notes the time in notes[0].
void announce_death(const Rank& me);
[[noreturn]] void die(const Rank& me);

/// Every rank but `lost` makes a communicator of the rest, and shows that it works.
void expect_shrink_recovers(Rank& me, rfComm_t comm, int lost);

std::vector<int> lost_ranks(rfComm_t comm);

}  // namespace rf::test

#define RF_NEEDS_SIGNALS() \
  if (!options().signals) GTEST_SKIP() << "kills or stops a process, and RF_TEST_SIGNALS is 0"
