// Sends and receives.
#include "collectives/setups.hpp"

namespace rf::test {
namespace {

RF_SUITE(Pairs, usual_setups());
RF_SUITE(PairsApart, usual_setups(has_own_threads));

Call transfer(Cases& cases, int from, int to, size_t bytes) {
  Call call = cases.sized(Kind::Transfer, bytes);
  call.root = from;
  call.peer = to;
  return call;
}

std::vector<Call> random_transfers(Cases& cases, size_t calls, size_t most_bytes) {
  std::vector<Call> made(calls);
  for (Call& call : made) {
    call = cases.sized(Kind::Transfer, cases.random.below(most_bytes) >> cases.random.below(8));
    if (cases.random.one_in(20)) call.count = 0;
  }
  return made;
}

void play_as_one_group(Comm& comm, std::span<const Call> calls) {
  Batch batch(comm, calls);
  batch.issue(0, batch.size());
  batch.verify();
}

TEST_P(Pairs, EveryRankReachesEveryRankAndItself) {
  run([](Team team) {
    Comm comm(team);
    Cases cases(comm.size(), 1);
    std::vector<Call> calls;
    for (int from = 0; from < comm.size(); ++from) {
      for (int to = 0; to < comm.size(); ++to) calls.push_back(transfer(cases, from, to, 1'001));
    }
    play(comm, calls);
    play_as_one_group(comm, calls);
  });
}

TEST_P(Pairs, MessagesToOnePeerArriveInOrder) {
  run({kSmallPaths}, [](Team team) {
    Comm comm(team);
    Cases cases(comm.size(), 2);
    const int last = comm.size() - 1;
    std::vector<Call> calls;
    for (int message = 0; message < 40; ++message) {
      // Of one size and type, so that only their order tells them apart.
      for (const auto& [from, to] : {std::pair(0, last), std::pair(last, 0), std::pair(0, 0)}) {
        Call& call = calls.emplace_back(transfer(cases, from, to, 0));
        call.type = rfInt32;
        call.count = 700;
      }
    }
    play_as_one_group(comm, calls);
  });
}

TEST_P(Pairs, AGroupOfManyTransfersIsRight) {
  run([](Team team) {
    Comm comm(team);
    Cases cases(comm.size(), 3);
    play_as_one_group(comm, random_transfers(cases, by_effort(100, 300, 1'500, 3'000), 4'000));
  });
}

// Each rank makes all its sends first. None of them can end before a receive has begun.
TEST_P(Pairs, SendsLargerThanTheSlotsDoNotDeadlockInAGroup) {
  run({kTinySlots}, [](Team team) {
    Comm comm(team);
    const auto ranks = static_cast<size_t>(comm.size());
    constexpr size_t kBytes = 20'000;
    for (const Rank& rank : team) {
      const std::vector<uint8_t> sent(kBytes, rank.id + 1);
      rank.copy(rank.arena(), sent.data(), kBytes);
    }
    ASSERT_EQ(rfGroupStart(), rfSuccess);
    for (const Member& me : comm.members()) {
      for (int peer = 0; peer < me.size; ++peer) {
        require(rfSend(me.rank->arena(), kBytes, rfUint8, peer, me.handle, me.rank->stream()),
                "rfSend");
      }
      for (int peer = me.size - 1; peer >= 0; --peer) {
        std::byte* const place = me.rank->arena() + (peer + 1) * kBytes;
        require(rfRecv(place, kBytes, rfUint8, peer, me.handle, me.rank->stream()), "rfRecv");
      }
    }
    require(rfGroupEnd(), "rfGroupEnd");
    std::vector<uint8_t> wanted;
    for (size_t peer = 0; peer < ranks; ++peer) wanted.insert(wanted.end(), kBytes, peer + 1);
    for (const Member& me : comm.members()) {
      require(outcome(*me.rank, me.handle, rfSuccess), "the group", me.handle);
      std::vector<uint8_t> got(wanted.size());
      me.rank->copy(got.data(), me.rank->arena() + kBytes, got.size());
      EXPECT_TRUE(got == wanted) << "on rank " << me.id;
    }
  });
}

TEST_P(PairsApart, RanksMayGroupTheirTransfersDifferently) {
  run({kSmallPaths}, [](Rank& me) {
    Comm comm(me);
    Cases cases(me.size, 4);
    Random own(me.id);
    play(comm, random_transfers(cases, by_effort(100, 200, 500, 5'000), 30'000),
         [&] { return own.pick<size_t>({1, 1, 2, 5, 30}); });
  });
}

TEST_P(PairsApart, RanksThatTakeNoPartNeedNotCall) {
  run([](Rank& me) {
    Comm comm(me);
    Cases cases(me.size, 5);
    const int last = me.size - 1;
    const std::vector calls{transfer(cases, 0, last, 5'000), transfer(cases, last, 0, 9)};
    if (me.id == 0 || me.id == last) play(comm, calls);
    me.meet();
    play(comm, sampler(me.size));
  });
}

TEST_P(PairsApart, NoRankLeavesABarrierBeforeAllHaveEntered) {
  run([](Rank& me) {
    const Comm comm(me);
    for (int late = 0; late < me.size; ++late) {
      if (me.id == late) sleep_milliseconds(10);
      ++board().notes[0];
      require(outcome(me, comm.get(), rfBarrier(comm.get(), me.stream())), "rfBarrier", comm.get());
      EXPECT_GE(board().notes[0], (late + 1) * me.size);
    }
  });
}

}  // namespace
}  // namespace rf::test
