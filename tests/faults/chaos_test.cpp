// Random calls, and a random rank that is killed, stopped or aborted at a random moment.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "faults/faults.hpp"

namespace rf::test {
namespace {

RF_SUITE(SignalsAtRandom, signal_setups());

enum class Blow : uint8_t { Kill, Abort, Stop };

struct Plot {
  uint64_t seed;
  Blow blow;
  int victim;
  int microseconds;
  rfAlgorithm_t algorithm;
  size_t most_bytes;
};

Plot plot_for(uint64_t round, int ranks) {
  Random random(mix(options().seed, round));
  // A stop costs a whole timeout, so it comes less often.
  constexpr std::array kBlows{Blow::Kill, Blow::Abort, Blow::Kill, Blow::Abort, Blow::Stop};
  return {random.next(),
          kBlows.at(round % kBlows.size()),
          random.below(ranks),
          random.below(30'000),
          random.pick({rfAlgoAuto, rfAlgoRing, rfAlgoTree, rfAlgoDirect}),
          random.pick<size_t>({1'000, 100'000, 2'000'000})};
}

void strike(const Rank& me, const Plot& plot, rfComm_t comm) {
  std::this_thread::sleep_for(std::chrono::microseconds(plot.microseconds));
  if (plot.blow == Blow::Kill) die(me);
  board().notes[0] = milliseconds_now();
  if (plot.blow == Blow::Stop) {
    kill(getpid(), SIGSTOP);
    return;
  }
  EXPECT_EQ(rfCommAbort(comm), rfSuccess);
  EXPECT_LE(milliseconds_now() - board().notes[0], 1'000);
}

/// Checks every call that reports success, and returns the error of the first that doesn't.
rfResult_t call_until_failure(Rank& me, Comm& comm, const Plot& plot) {
  Cases cases(me.size, plot.seed);
  for (;;) {
    // Mostly large, so that the blow often lands inside a call.
    const Call call = cases.random.one_in(2)
                          ? cases.any(plot.most_bytes)
                          : cases.sized(cases.random.below(Kind::Transfer), plot.most_bytes);
    Batch batch(comm, std::vector{call});
    rfResult_t result = batch.try_issue(0);
    if (me.on_gpu()) result = outcome(me, comm.get(), result);
    if (result != rfSuccess) return result;
    batch.verify_bytes();
  }
}

void suffer(Rank& me, const Plot& plot) {
  rfConfig_t config = plot.blow == Blow::Stop ? impatient(me.setup) : config_of(me);
  config.algorithm = plot.algorithm;
  Comm comm(me, config);
  play(comm, sampler(me.size));
  me.meet();
  std::jthread striker;
  if (me.id == plot.victim) striker = std::jthread(strike, std::cref(me), plot, comm.get());
  const rfResult_t result = call_until_failure(me, comm, plot);
  if (me.id == plot.victim) {
    striker.join();
    if (plot.blow == Blow::Abort) comm.release();
    return me.meet();
  }

  const std::string message = rfGetLastError(comm.get());
  const int64_t limit = 2'000 + static_cast<int64_t>(1'000 * config.timeoutSeconds);
  EXPECT_LE(milliseconds_now() - board().notes[0], limit) << message;
  EXPECT_EQ(result, plot.blow == Blow::Stop ? rfTimeout : rfRemoteError) << message;
  // A rank may time out on one that is itself waiting for the stopped one.
  const bool silent = message.find(text("rank {}: no answer", plot.victim)) != std::string::npos;
  EXPECT_TRUE(plot.blow == Blow::Stop ? silent : names_rank(message, plot.victim)) << message;
  EXPECT_EQ(lost_ranks(comm.get()), std::vector{plot.victim});
  expect_shrink_recovers(me, comm.get(), plot.victim);

  // A rank that wakes in mid-call must not write to the buffers that its peers had then.
  const std::vector<uint8_t> canary(2 * plot.most_bytes + 4'096, 0x5a);
  std::vector<uint8_t> found(canary.size());
  constexpr std::array kMemories{Memory::Library, Memory::Registered};
  for (const Memory memory : kMemories) me.copy(me.arena(memory), canary.data(), canary.size());
  if (++board().notes[1] == me.size - 1 && plot.blow == Blow::Stop) {
    kill(board().seats.at(plot.victim).process, SIGCONT);
  }
  me.meet();
  for (const Memory memory : kMemories) {
    me.copy(found.data(), me.arena(memory), found.size());
    EXPECT_TRUE(found == canary) << name(memory) << " memory was written after the failure";
  }
}

TEST_P(SignalsAtRandom, SurvivorsGetAnErrorNeverAWrongResultAndShrinkRecovers) {
  RF_NEEDS_SIGNALS();
  for (uint64_t round = 0; round < options().chaos_rounds && !HasFailure() && !IsSkipped();
       ++round) {
    const Plot plot = plot_for(round, GetParam().ranks);
    SCOPED_TRACE(text("round {}: {} rank {} after {} us, algorithm {}, up to {} bytes", round,
                      std::array{"kill", "abort", "stop"}.at(static_cast<size_t>(plot.blow)),
                      plot.victim, plot.microseconds, static_cast<int>(plot.algorithm),
                      plot.most_bytes));
    run([plot](Rank& me) { suffer(me, plot); });
  }
}

}  // namespace
}  // namespace rf::test
