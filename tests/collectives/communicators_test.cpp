// The ways to make, divide and end a communicator, and to give it memory.
#include <algorithm>
#include <cstring>

#include "collectives/setups.hpp"
#include "platform/gpu.hpp"

namespace rf::test {
namespace {

RF_SUITE(Communicators, usual_setups());
RF_SUITE(CommunicatorsApart, usual_setups(has_own_threads));

TEST_P(Communicators, InfoDescribesTheRankAndItsLinks) {
  run([](Team team) {
    Comm comm(team);
    play(comm, std::vector<Call>(3, {.count = 10}));
    for (const Member& me : comm.members()) {
      const rfCommInfo_t info = info_of(me.handle);
      EXPECT_EQ(info.rank, me.rank->id);
      EXPECT_EQ(info.ranks, me.rank->size);
      EXPECT_EQ(info.device, me.rank->device);
      EXPECT_EQ(info.backend, me.rank->on_gpu() ? rfBackendGpu : rfBackendHost);
      EXPECT_EQ(info.calls, 3U);
      EXPECT_TRUE(info.nodes > 1 || info.peerLinks + info.hostLinks == me.size - 1);
      EXPECT_TRUE(info.nodes == 1 || !me.rank->setup.one_node());
      EXPECT_TRUE(me.size > 8 || info.deviceBytes <= size_t{100} << 20) << info.deviceBytes;
      EXPECT_STREQ(rfGetLastWarning(me.handle), "");
    }
  });
}

TEST_P(Communicators, CreationInAGroupStartsAtItsEnd) {
  run([](Team team) {
    const std::array ids{shared_id(team), shared_id(team, team[0].size - 1)};
    std::array handles{std::vector<rfComm_t>(team.size()), std::vector<rfComm_t>(team.size())};
    ASSERT_EQ(rfGroupStart(), rfSuccess);
    for (size_t i = 0; i < team.size(); ++i) {
      const gpu::DeviceScope scope(team[i].device);
      const rfConfig_t config = config_of(team[i]);
      // Ranks differ in their order, which would deadlock if each call waited for its peers.
      for (const int which : {team[i].id % 2, 1 - team[i].id % 2}) {
        require(rfCommInitRankConfig(&handles.at(which)[i], team[i].size, ids.at(which), team[i].id,
                                     &config),
                "rfCommInitRankConfig");
      }
    }
    require(rfGroupEnd(), "rfGroupEnd");
    Comm first(team, handles[0]);
    Comm second(team, handles[1]);
    play(first, sampler(first.size()));
    play(second, sampler(second.size()));
    meet(team);
  });
}

TEST_P(Communicators, NonBlockingCreationReturnsBeforeThePeersCome) {
  run([](Team team) {
    const rfUniqueId id = shared_id(team);
    std::vector<rfComm_t> handles(team.size());
    if (team[0].id != 0) meet(team);
    for (size_t i = 0; i < team.size(); ++i) {
      const gpu::DeviceScope scope(team[i].device);
      rfConfig_t config = config_of(team[i]);
      config.nonBlocking = 1;
      ASSERT_EQ(rfCommInitRankConfig(&handles[i], team[i].size, id, team[i].id, &config),
                rfInProgress);
      if (team[i].id == 0 && team[i].size > 1) {
        EXPECT_EQ(async_error(handles[i]), rfInProgress);
      }
    }
    if (team[0].id == 0) meet(team);
    for (rfComm_t handle : handles) {
      while (async_error(handle) == rfInProgress) sleep_milliseconds(1);
      require(async_error(handle), "creation", handle);
    }
    Comm comm(team, handles);
    play(comm, sampler(comm.size()));
  });
}

TEST_P(Communicators, ASplitInAGroupOrdersRanksByKey) {
  run([](Team team) {
    Comm parent(team);
    std::vector<rfComm_t> handles(team.size());
    ASSERT_EQ(rfGroupStart(), rfSuccess);
    for (size_t i = 0; i < team.size(); ++i) {
      const Member& me = parent.members()[i];
      require(rfCommSplit(me.handle, 7, -me.id, &handles[i], nullptr), "rfCommSplit");
    }
    require(rfGroupEnd(), "rfGroupEnd");
    Comm child(team, handles);
    for (const Member& me : child.members()) EXPECT_EQ(me.id, me.size - 1 - me.rank->id);
    play(child, sampler(child.size()));
    play(parent, sampler(parent.size()));
    meet(team);
  });
}

TEST_P(Communicators, FinalizeWaitsForCallsAndRefusesMore) {
  run([](Team team) {
    Comm comm(team);
    Batch batch(comm, sampler(comm.size(), usual_most_bytes()));
    meet(team);
    if (team[0].id == 0) {
      sleep_milliseconds(50);
      board().notes[0] = 1;  // no rank's calls can be over before this
    }
    batch.issue_all();
    for (const Member& me : comm.members()) {
      require(rfCommFinalize(me.handle), "rfCommFinalize", me.handle);
      EXPECT_EQ(board().notes[0], 1);
    }
    batch.verify();
    meet(team);
    for (const Member& me : comm.members()) {
      EXPECT_EQ(rfBarrier(me.handle, me.rank->stream()), rfInvalidUsage);
    }
  });
}

TEST_P(CommunicatorsApart, DestroyWaitsForCallsAndFailsNoPeer) {
  run([](Rank& me) {
    Comm comm(me);
    // The root needs nothing from the others, so it may be done long before them.
    constexpr size_t kCount = 5'000;
    std::vector<uint32_t> elements(kCount, me.id + 1);
    me.copy(me.arena(), elements.data(), kCount * 4);
    if (me.id != 0) sleep_milliseconds(20);
    require(rfBcast(me.arena(), kCount, rfUint32, 0, comm.get(), me.stream()), "rfBcast");
    require(rfCommDestroy(comm.release()), "rfCommDestroy");
    EXPECT_TRUE(!me.on_gpu() || gpu::is_idle(me.stream()));
    me.copy(elements.data(), me.arena(), kCount * 4);
    EXPECT_TRUE(elements == std::vector<uint32_t>(kCount, 1));
  });
}

TEST_P(CommunicatorsApart, SplitMakesACommunicatorOfEachColourThatOutlivesItsParent) {
  run([](Rank& me) {
    Comm parent(me, config_for(rfAlgoTree));
    const int coloured = me.size > 2 ? me.size - 1 : me.size;
    rfComm_t handle = parent.get();
    require(rfCommSplit(parent.get(), me.id < coloured ? me.id / 2 : RF_SPLIT_NOCOLOR, 0, &handle,
                        nullptr),
            "rfCommSplit");
    require(rfCommDestroy(parent.release()), "rfCommDestroy");
    me.meet();
    if (me.id >= coloured) {
      EXPECT_EQ(handle, nullptr);
      return;
    }
    Comm child(me, handle);
    EXPECT_EQ(child.members()[0].id, me.id % 2);
    EXPECT_EQ(child.size(), std::min(2, coloured - me.id / 2 * 2));
    play(child, sampler(child.size()));
    play(child, Call{.count = 100});
    EXPECT_TRUE(child.size() == 1 || info_of(handle).lastAlgorithm == rfAlgoTree)
        << "not inherited";
    me.meet();
  });
}

int gather_through_the_board(void* context, const void* send, void* recv, size_t bytes) {
  const Rank& me = *static_cast<const Rank*>(context);
  using Piece = decltype(Board::shared);
  for (int from = 0; from < me.size; ++from) {
    for (size_t at = 0; at < bytes; at += sizeof(Piece)) {
      const size_t length = std::min(sizeof(Piece), bytes - at);
      Piece piece{};
      std::memcpy(piece.data(), static_cast<const std::byte*>(send) + at, length);
      piece = me.share(piece, from);
      std::memcpy(static_cast<std::byte*>(recv) + from * bytes + at, piece.data(), length);
    }
  }
  return 0;
}

TEST_P(CommunicatorsApart, RanksCanMeetThroughTheCallersAllGather) {
  run([](Rank& me) {
    const rfConfig_t config = config_of(me);
    rfComm_t handle = nullptr;
    require(rfCommInitAllGather(&handle, me.size, me.id, gather_through_the_board, &me, &config),
            "rfCommInitAllGather");
    Comm comm(me, handle);
    play(comm, sampler(me.size));
  });
}

// Allocators hand the same address out again, and a peer must not go on using the old memory.
TEST_P(CommunicatorsApart, MemoryThatIsFreedAndAllocatedAgainIsNotStale) {
  run([](Rank& me) {
    const Comm comm(me);
    const size_t count = by_effort(2'000, 50'000, on_cpus(me.setup) ? 50'000 : 500'000, 500'000);
    for (uint32_t round = 0; round < 6; ++round) {
      void* buffer = nullptr;
      void* registration = nullptr;
      gpu::Memory plain;
      if (round < 3 || !me.on_gpu()) {
        require(rfMemAllocOn(&buffer, count * 4, me.device), "rfMemAllocOn");
      } else {
        plain = gpu::allocate(count * 4);
        buffer = plain.get();
      }
      if (round >= 2)
        require(rfCommRegister(comm.get(), buffer, count * 4, &registration), "rfCommRegister");
      me.meet();  // allocating and freeing may wait for the whole GPU
      // More than once, since peers may need a call or two to map it.
      for (uint32_t call = 0; call < 3; ++call) {
        Sum{me, comm.get(), buffer, buffer, count, round * 3 + call}.check();
      }
      me.meet();
      if (round >= 2) require(rfCommDeregister(comm.get(), registration), "rfCommDeregister");
      if (!plain) require(rfMemFree(buffer), "rfMemFree");
    }
  });
}

}  // namespace
}  // namespace rf::test
