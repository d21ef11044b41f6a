// Random calls, made back to back, under each setting that changes their path.
#include "base/text.hpp"
#include "collectives/setups.hpp"

namespace rf::test {
namespace {

size_t sequence_length() { return by_effort(60, 120, 300, 3'000); }

void play_sequence(Comm& comm, uint64_t seed, size_t most_bytes) {
  play(comm, Cases(comm.size(), seed).many(sequence_length(), most_bytes));
}

RF_SUITE(Sequences, usual_setups());
RF_SUITE(SequencesOnGpus, usual_setups([](const Setup& setup) { return !on_cpus(setup); }));

TEST_P(Sequences, RandomCallsAreRight) {
  run([](Team team) {
    Comm comm(team);
    play_sequence(comm, 1, usual_most_bytes());
    play_sequence(comm, 2, 1'000);
  });
}

TEST_P(Sequences, RandomCallsAreRightWhereThePathsChangeOften) {
  run({kSmallPaths}, [](Team team) {
    for (const rfAlgorithm_t algorithm : {rfAlgoAuto, rfAlgoRing, rfAlgoTree}) {
      Comm comm(team, config_for(algorithm));
      play_sequence(comm, algorithm, by_effort(4'000, 8'000, 30'000, 100'000));
    }
  });
}

TEST_P(Sequences, RandomCallsAreRightThroughHostMemory) {
  run({"RINGFENCE_P2P=0"}, [](Team team) {
    Comm comm(team);
    EXPECT_EQ(info_of(comm.get()).peerLinks, 0);
    play_sequence(comm, 3, usual_most_bytes());
  });
}

TEST_P(SequencesOnGpus, RandomCallsAreRightOnFewBlocks) {
  run([](Team team) {
    for (const int blocks : {1, 3}) {
      rfConfig_t config = config_for(rfAlgoAuto);
      config.maxBlocks = blocks;
      Comm comm(team, config);
      EXPECT_LE(info_of(comm.get()).blocks, blocks);
      play_sequence(comm, blocks, usual_most_bytes());
    }
  });
}

TEST_P(Sequences, SequenceNumbersAndFlagsWrapAround) {
  for (const int bits : {16, 31, 32, 64}) {
    SCOPED_TRACE(text("at 2^{}", bits));
    const uint64_t start = (UINT64_MAX >> (64 - bits)) - 6;
    run({kSmallPaths, text("RINGFENCE_KNOBS=start={}", start)}, [start](Team team) {
      Comm comm(team);
      play(comm, Cases(comm.size(), start).many(by_effort(40, 60, 100, 600), 20'000));
    });
  }
}

TEST_P(Sequences, ASlowRankDoesNotLetTheOthersOverrunIt) {
  run({kSmallPaths}, [](Team team) {
    Comm comm(team);
    Cases cases(comm.size(), 5);
    std::vector<Call> calls(40);
    // A root has nothing to wait for, so it would run ahead.
    for (Call& call : calls) {
      call = cases.sized(cases.random.pick({Kind::Broadcast, Kind::Scatter}),
                         cases.random.pick({8, 3'000}));
      call.root = 0;
    }
    Batch batch(comm, calls);
    for (size_t call = 0; call < batch.size(); ++call) {
      if (team[0].id == comm.size() - 1 && call % 10 == 0) sleep_milliseconds(5);
      batch.issue(call);
    }
    batch.verify();
  });
}

RF_SUITE(RankCounts, choose({{Backend::Host, 1, Launch::Threads},
                             {Backend::Host, 5, Launch::Processes},
                             {Backend::Host, 7, Launch::Group},
                             {Backend::Host, 7, Launch::Processes, "1,3,2,1"},
                             {Backend::Host, by_effort(16, 16, 64, 64), Launch::Threads},
                             {Backend::Gpu, 1, Launch::Threads},
                             {Backend::Gpu, 7, Launch::Group},
                             {Backend::Mixed, 4, Launch::Threads}}));

TEST_P(RankCounts, EveryCollectiveIsRightWithEachAlgorithm) {
  run({kSmallPaths}, [](Team team) {
    for (const rfAlgorithm_t algorithm : kAlgorithms) {
      Comm comm(team, config_for(algorithm));
      // Fewer elements than ranks, and then a number that no rank count divides.
      if (comm.size() <= 8 || options().effort == Effort::Full) play(comm, sampler(comm.size(), 3));
      play(comm, sampler(comm.size(), 10'007));
      play(comm, Cases(comm.size(), algorithm).many(comm.size() > 8 ? 0 : 40, 20'000));
    }
  });
}

}  // namespace
}  // namespace rf::test
