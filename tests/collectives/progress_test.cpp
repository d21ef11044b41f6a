// Programs that would stall if every call waited for its counterpart, or ran in the order given.
#include <algorithm>
#include <numeric>

#include "collectives/setups.hpp"

namespace rf::test {
namespace {

/// Ranks that share a GPU in one process copy from buffer to buffer, so their sends wait.
bool buffers_sends(const Setup& setup) {
  return setup.ranks > 1 && (on_cpus(setup) ? has_own_threads(setup) : has_own_processes(setup));
}

std::vector<Setup> progress_setups() {
  return choose({{Backend::Host, 2, Launch::Processes},
                 {Backend::Host, 4, Launch::Threads},
                 {Backend::Host, 6, Launch::Processes, "2"},
                 {Backend::Gpu, 3, Launch::Processes},
                 {Backend::Gpu, 4, Launch::Processes, "2"}},
                buffers_sends);
}

RF_SUITE(Progress, progress_setups());

size_t buffered_bytes(const Rank& me) { return me.setup.one_node() ? 4 << 20 : 256 << 10; }

std::vector<uint8_t> message_of(int sender, size_t bytes) {
  std::vector<uint8_t> message(bytes);
  for (size_t i = 0; i < bytes; ++i) message[i] = static_cast<uint8_t>(i % 251 + sender);
  return message;
}

void send(const Rank& me, const Comm& comm, int peer, size_t bytes) {
  std::byte* const buffer = me.arena() + kArenaBytes / 2;
  me.copy(buffer, message_of(me.id, bytes).data(), bytes);
  require(outcome(me, comm.get(), rfSend(buffer, bytes, rfUint8, peer, comm.get(), me.stream())),
          "rfSend", comm.get());
  me.copy(buffer, std::vector<uint8_t>(bytes).data(), bytes);  // it is the sender's again
}

void expect_message(const Rank& me, const Comm& comm, int peer, size_t bytes) {
  std::byte* const buffer = me.arena() + kArenaBytes / 2;
  require(outcome(me, comm.get(), rfRecv(buffer, bytes, rfUint8, peer, comm.get(), me.stream())),
          "rfRecv", comm.get());
  std::vector<uint8_t> got(bytes);
  me.copy(got.data(), buffer, bytes);
  EXPECT_TRUE(got == message_of(peer, bytes)) << bytes << " bytes from rank " << peer;
}

TEST_P(Progress, EveryRankMaySendBeforeItReceives) {
  run([](Rank& me) {
    const Comm comm(me);
    // The odd sizes leave the queues in mid-turn.
    for (const size_t bytes : {size_t{4}, size_t{70'001}, buffered_bytes(me), size_t{0}}) {
      for (int step = 1; step < me.size; ++step) send(me, comm, (me.id + step) % me.size, bytes);
      for (int step = 1; step < me.size; ++step) {
        expect_message(me, comm, (me.id + step) % me.size, bytes);
      }
    }
  });
}

TEST_P(Progress, SeveralSendsMayComeBeforeTheFirstReceive) {
  run([](Rank& me) {
    const Comm comm(me);
    const size_t messages = me.setup.one_node() ? 14 : 4;
    for (int round = 0; round < 3; ++round) {
      for (size_t i = 0; i < messages; ++i) send(me, comm, (me.id + 1) % me.size, 1'000 + i);
      for (size_t i = 0; i < messages; ++i) {
        expect_message(me, comm, (me.id + me.size - 1) % me.size, 1'000 + i);
      }
      me.meet();
    }
  });
}

TEST_P(Progress, ACollectiveMayComeBetweenASendAndItsReceive) {
  run([](Rank& me) {
    Comm comm(me);
    for (const size_t bytes : {size_t{4}, buffered_bytes(me)}) {
      send(me, comm, (me.id + 1) % me.size, bytes);
      sum_in_arena(me, comm.get(), 100'000).check();
      play(comm, {.kind = Kind::AllGather, .count = 1'000});
      expect_message(me, comm, (me.id + me.size - 1) % me.size, bytes);
    }
  });
}

TEST_P(Progress, ASendArrivesThoughItsSenderHasBegunToDestroy) {
  run([](Rank& me) {
    Comm comm(me);
    const int last = me.size - 1;
    if (me.id == 0) send(me, comm, last, 100'000);
    me.meet();
    if (me.id == last) {
      sleep_milliseconds(200);
      expect_message(me, comm, 0, 100'000);
    }
    require(rfCommDestroy(comm.release()), "rfCommDestroy");
  });
}

/// The calls 0 to `owners.size()`, in any order that keeps that of each communicator.
std::vector<size_t> interleaved(const std::vector<int>& owners, Random& random) {
  std::vector<size_t> rest(owners.size());
  std::iota(rest.begin(), rest.end(), 0);
  std::vector<size_t> order;
  while (!rest.empty()) {
    const int owner = owners[rest[random.below(rest.size())]];
    const auto next = std::ranges::find(rest, owner, [&](size_t call) { return owners[call]; });
    order.push_back(*next);
    rest.erase(next);
  }
  return order;
}

TEST_P(Progress, EachRankMayTakeAGroupsCommunicatorsInItsOwnOrder) {
  run([](Rank& me) {
    Comm first(me);
    Comm second(me, config_for(rfAlgoRing));
    Comm third(me);
    const std::array comms{&first, &second, &third};
    Cases cases(me.size, 1);
    Random own(me.id);
    for (int round = 0; round < by_effort(4, 6, 12, 120); ++round) {
      const int used = 2 + round % 2;
      Batch batch;
      std::vector<int> owners;
      for (Call& call : cases.many(round % 4 < 2 ? used : 70, usual_most_bytes() / 16)) {
        owners.push_back(owners.size() < 3 ? std::ssize(owners) : cases.random.below(used));
        call.stream = round % 3 == 2 ? cases.random.below(kStreams) : 0;
        batch.add(*comms.at(owners.back()), call);
      }
      batch.load();
      ASSERT_EQ(rfGroupStart(), rfSuccess);
      for (const size_t call : interleaved(owners, own)) require(batch.try_issue(call), "a call");
      require(rfGroupEnd(), "rfGroupEnd");
      batch.verify();
    }
    me.meet();
  });
}

TEST_P(Progress, ACallSeesTheResultOfAnotherCommunicatorsInItsGroup) {
  run([](Rank& me) {
    const Comm even(me);
    const Comm odd(me);
    for (const size_t count : {size_t{3}, usual_most_bytes() / 4}) {
      me.copy(me.arena(), std::vector<uint32_t>(count, 1).data(), count * 4);
      uint32_t wanted = 1;
      std::byte* buffer = me.arena();
      ASSERT_EQ(rfGroupStart(), rfSuccess);
      for (int call = 0; call < 5; ++call, wanted *= me.size, buffer += count * 4) {
        require(rfAllReduce(buffer, buffer + count * 4, count, rfUint32, rfSum,
                            (call % 2 == 0 ? even : odd).get(), me.stream()),
                "rfAllReduce");
      }
      require(outcome(me, even.get(), rfGroupEnd()), "the group", even.get());
      std::vector<uint32_t> got(count);
      me.copy(got.data(), buffer, count * 4);
      EXPECT_TRUE(got == std::vector(count, wanted)) << got[0] << " is not " << wanted;
    }
    me.meet();
  });
}

}  // namespace
}  // namespace rf::test
