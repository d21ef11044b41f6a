// Groups, and several communicators at once.
#include <thread>

#include "collectives/setups.hpp"

namespace rf::test {
namespace {

RF_SUITE(Groups, usual_setups());
RF_SUITE(GroupsApart, usual_setups(has_own_threads));
RF_SUITE(GroupsOnCpus,
         usual_setups([](const Setup& setup) { return on_cpus(setup) && has_own_threads(setup); }));

TEST_P(Groups, CallsOfSeveralTypesAndOperatorsAreAsIfMadeOneByOne) {
  run([](Team team) {
    Comm comm(team);
    Cases cases(comm.size(), 1);
    const auto group_size = [&] { return cases.random.pick<size_t>({1, 2, 3, 8, 70}); };
    play(comm, cases.many(by_effort(80, 150, 400, 4'000), 2'000), group_size);
    play(comm, cases.many(by_effort(20, 50, 100, 1'000), usual_most_bytes()), group_size);
  });
}

TEST_P(Groups, ACallSeesTheResultOfAnEarlierOneInItsGroup) {
  run([](Team team) {
    Comm comm(team);
    constexpr int kCalls = 5;
    for (const size_t count : {size_t{3}, usual_most_bytes() / 4}) {
      const std::vector<uint32_t> ones(count, 1);
      for (const Rank& rank : team) rank.copy(rank.arena(), ones.data(), count * 4);
      uint32_t wanted = 1;
      ASSERT_EQ(rfGroupStart(), rfSuccess);
      for (int call = 0; call < kCalls; ++call, wanted *= comm.size()) {
        for (const Member& me : comm.members()) {
          std::byte* const buffer = me.rank->arena();
          require(rfAllReduce(buffer, buffer, count, rfUint32, rfSum, me.handle, me.rank->stream()),
                  "rfAllReduce");
        }
      }
      require(rfGroupEnd(), "rfGroupEnd");
      for (const Member& me : comm.members()) {
        require(outcome(*me.rank, me.handle, rfSuccess), "the group", me.handle);
        std::vector<uint32_t> got(count);
        me.rank->copy(got.data(), me.rank->arena(), count * 4);
        EXPECT_TRUE(got == std::vector(count, wanted)) << got[0] << " is not " << wanted;
      }
    }
  });
}

void play_on_three_communicators(Team team, bool grouped) {
  Comm ring(team, config_for(rfAlgoRing));
  Comm direct(team, config_for(rfAlgoDirect));
  Comm any(team);
  const std::array comms{&ring, &direct, &any};
  Cases cases(any.size(), 2);
  for (int pass = 0; pass < by_effort(1, 2, 4, 40); ++pass) {
    Batch batch;
    for (Call& call : cases.many(40, usual_most_bytes() / 16)) {
      const int which = cases.random.below(3);
      call.stream = grouped ? cases.random.below(kStreams) : which;
      batch.add(*comms.at(which), call);
    }
    batch.load();
    batch.issue_all([&] { return grouped ? cases.random.pick<size_t>({2, 5, 20}) : 1; });
    batch.verify();
  }
  meet(team);  // freeing memory waits for the whole GPU
}

TEST_P(Groups, AGroupMaySpanCommunicatorsAndStreams) {
  run([](Team team) { play_on_three_communicators(team, true); });
}

TEST_P(Groups, CommunicatorsRunAtOnceOnTheirOwnStreams) {
  run([](Team team) { play_on_three_communicators(team, false); });
}

TEST_P(GroupsApart, RanksMayGroupTheirCollectivesDifferently) {
  run([](Rank& me) {
    Comm comm(me);
    std::vector<Call> calls = Cases(me.size, 3).many(by_effort(60, 100, 300, 3'000), 20'000);
    // These may run as sends and receives, which a group starts together.
    std::erase_if(calls, [](const Call& call) {
      return call.kind > Kind::AllGather && call.kind != Kind::Barrier;
    });
    Random own(me.id);
    play(comm, calls, [&] { return own.pick<size_t>({1, 1, 2, 7, 40}); });
  });
}

TEST_P(GroupsApart, NothingStartsBeforeTheOutermostEnd) {
  run([](Rank& me) {
    const Comm comm(me);
    const Sum sum = sum_in_arena(me, comm.get(), 100);
    ASSERT_EQ(rfGroupStart(), rfSuccess);
    ASSERT_EQ(rfGroupStart(), rfSuccess);
    require(rfAllReduce(sum.send, sum.recv, sum.count, rfInt32, rfSum, sum.comm, me.stream()),
            "rfAllReduce");
    require(rfGroupEnd(), "the inner rfGroupEnd");
    sum.load();
    require(outcome(me, sum.comm, rfGroupEnd()), "the outer rfGroupEnd", sum.comm);
    EXPECT_EQ(sum.verdict(), "");
  });
}

TEST_P(GroupsOnCpus, EachThreadMayDriveItsOwnCommunicator) {
  run([](Rank& me) {
    Rank twin = me;
    twin.digests += 1 << 18;  // so that its results aren't compared with the first thread's
    Comm first(me);
    Comm second(twin);
    const auto drive = [](Comm& comm, size_t start) {
      try {
        Batch batch(comm, Cases(comm.size(), start).many(100, 10'000), start);
        batch.issue_all();
        batch.verify();
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
      }
    };
    const std::jthread other(drive, std::ref(second), kArenaBytes / 2);
    drive(first, 0);
  });
}

}  // namespace
}  // namespace rf::test
