// Every collective, algorithm, type and operator, at awkward sizes and offsets.
#include "collectives/setups.hpp"

namespace rf::test {
namespace {

RF_SUITE(Matrix, usual_setups());

/// Each reduction with each type and operator, and each copy with each type.
std::vector<Call> every_combination(Cases& cases, size_t least_bytes, size_t most_bytes) {
  std::vector<Call> calls;
  const auto add = [&](Kind kind, rfDataType_t type, Operator op) {
    const size_t bytes = least_bytes + cases.random.below(most_bytes - least_bytes);
    calls.push_back(cases.make(kind, type, op, cases.count_for(kind, type, bytes)));
  };
  for (const Format& format : kFormats) {
    for (const Kind kind : kReductions) {
      for (const Operator op : kOperators) add(kind, format.type, op);
    }
    for (const Kind kind : kCopies) add(kind, format.type, Operator::Sum);
  }
  return calls;
}

void play_every_combination(Team team, size_t least_bytes, size_t most_bytes) {
  for (const rfAlgorithm_t algorithm : kAlgorithms) {
    Comm comm(team, config_for(algorithm));
    Cases cases(comm.size(), algorithm + most_bytes);
    for (int pass = 0; pass < by_effort(1, 1, 1, 6); ++pass) {
      play(comm, every_combination(cases, least_bytes, most_bytes));
    }
  }
}

TEST_P(Matrix, EveryCombinationIsRightInAFewElements) {
  run([](Team team) { play_every_combination(team, 1, 200); });
}

TEST_P(Matrix, EveryCombinationIsRightInAFewKiB) {
  if (options().effort < Effort::Normal) GTEST_SKIP() << "needs RF_TEST_EFFORT=normal";
  run([](Team team) { play_every_combination(team, 2'000, 40'000); });
}

TEST_P(Matrix, EveryCombinationIsRightThroughTinySlots) {
  run({kTinySlots},
      [](Team team) { play_every_combination(team, 300, by_effort(1'500, 3'000, 9'000, 40'000)); });
}

TEST_P(Matrix, ReproducibleReductionsAreRightWhateverTheAlgorithm) {
  run({kSmallPaths}, [](Team team) {
    Comm comm(team, config_for(rfAlgoRing, true));
    Cases cases(comm.size(), 1);
    std::vector<Call> calls = every_combination(cases, 1, by_effort(2'000, 4'000, 12'000, 90'000));
    for (Call& call : calls) call.data = Data::Rough;
    play(comm, calls);
  });
}

TEST_P(Matrix, EveryMemoryKindPlacementAndOffsetIsRight) {
  run({kSmallPaths}, [](Team team) {
    for (const rfAlgorithm_t algorithm : {rfAlgoAuto, rfAlgoRing, rfAlgoTree, rfAlgoDirect}) {
      Comm comm(team, config_for(algorithm));
      Cases cases(comm.size(), algorithm);
      std::vector<Call> calls;
      for (int kind = 0; kind <= static_cast<int>(Kind::Shift); ++kind) {
        for (int choice = 0; choice < 4 * 3; ++choice) {
          const size_t bytes = cases.random.pick({700, by_effort(3'000, 5'000, 40'000, 200'000)});
          Call& call = calls.emplace_back(cases.sized(static_cast<Kind>(kind), bytes));
          call.memory = static_cast<Memory>(choice % 4);
          call.in_place = static_cast<InPlace>(choice / 4);
        }
      }
      play(comm, calls);
    }
  });
}

TEST_P(Matrix, EveryCountFromZeroIsRight) {
  run([](Team team) {
    Comm comm(team);
    Cases cases(comm.size(), 2);
    std::vector<Call> calls;
    for (size_t count = 0; count <= by_effort<size_t>(17, 17, 35, 300); ++count) {
      for (int kind = 0; kind <= static_cast<int>(Kind::Shift); ++kind) {
        const rfDataType_t type = kind % 2 == 0 ? rfUint8 : cases.random.pick(kFormats).type;
        calls.push_back(cases.make(static_cast<Kind>(kind), type, Operator::Sum, count));
      }
    }
    play(comm, calls);
  });
}

// With the default settings these cross each limit between two paths, wherever tuning puts it.
TEST_P(Matrix, SizesAroundEachPowerOfTwoAreRight) {
  run([](Team team) {
    const size_t most =
        by_effort(1 << 11, 1 << 17, on_gpus(team[0].setup) ? 1 << 22 : 1 << 20, 1 << 23);
    for (const rfAlgorithm_t algorithm : {rfAlgoAuto, rfAlgoRing, rfAlgoTree}) {
      Comm comm(team, config_for(algorithm));
      Cases cases(comm.size(), algorithm);
      std::vector<Call> calls;
      for (size_t bytes = 64; bytes <= most; bytes *= 2) {
        for (const size_t step : {0, 1, 2}) {
          for (const Kind kind : {Kind::AllReduce, cases.random.below(Kind::Barrier)}) {
            Call& call = calls.emplace_back(cases.sized(kind, bytes));
            call.count = call.count - 1 + step;
          }
        }
      }
      play(comm, calls);
    }
  });
}

TEST_P(Matrix, LargeMessagesAreRightInEachKindOfMemory) {
  if (options().effort == Effort::Small) GTEST_SKIP() << "needs RF_TEST_EFFORT=light";
  run([](Team team) {
    const size_t bytes =
        on_gpus(team[0].setup) ? 5'000'011 : by_effort(0, 300'007, 1'300'021, 9'000'011);
    Comm comm(team);
    Cases cases(comm.size(), 3);
    std::vector<Call> calls;
    for (int kind = 0; kind <= static_cast<int>(Kind::Shift); ++kind) {
      for (const Memory memory : {Memory::Plain, Memory::Library, Memory::ByRank}) {
        calls.push_back(cases.sized(static_cast<Kind>(kind), bytes));
        calls.back().memory = memory;
      }
    }
    play(comm, calls);
  });
}

TEST_P(Matrix, DataThatLooksLikeAnEmptyPacketArrives) {
  run([](Team team) {
    Comm comm(team);
    Cases cases(comm.size(), 4);
    std::vector<Call> calls;
    for (int pass = 0; pass < by_effort(1, 2, 4, 20); ++pass) {
      for (int kind = 0; kind <= static_cast<int>(Kind::Shift); ++kind) {
        for (const size_t bytes : {4, 16, 100, by_effort(1'000, 5'000, 70'000, 400'000)}) {
          const auto type = cases.random.pick({rfUint8, rfUint32, rfInt32, rfUint64});
          const auto op = cases.random.pick({Operator::Sum, Operator::Max, Operator::Min});
          const size_t count = cases.count_for(static_cast<Kind>(kind), type, bytes);
          calls.push_back(cases.make(static_cast<Kind>(kind), type, op, count));
          // Ordinary calls in between would trip over a mark that was left behind.
          if (!cases.random.one_in(4)) calls.back().data = Data::Marker;
        }
      }
    }
    play(comm, calls);
  });
}

TEST_P(Matrix, AForcedAlgorithmIsTheOneUsed) {
  run([](Team team) {
    for (const rfAlgorithm_t algorithm : kAlgorithms) {
      Comm comm(team, config_for(algorithm));
      for (const Kind kind : {Kind::AllReduce, Kind::Reduce, Kind::Broadcast, Kind::AllGather}) {
        play(comm, Call{.kind = kind, .count = 300});
        EXPECT_EQ(info_of(comm.get()).lastAlgorithm, algorithm) << Call{.kind = kind}.describe();
      }
    }
  });
}

}  // namespace
}  // namespace rf::test
