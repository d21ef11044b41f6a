// Giving a communicator's memory back for a while.
#include "collectives/setups.hpp"
#include "platform/gpu.hpp"

namespace rf::test {
namespace {

RF_SUITE(Suspension, usual_setups());

void on_all(Comm& comm, rfResult_t (*call)(rfComm_t)) {
  require(rfGroupStart(), "rfGroupStart");
  for (const Member& me : comm.members()) require(call(me.handle), "the call in the group");
  require(rfGroupEnd(), "rfGroupEnd");
}

rfResult_t suspend(rfComm_t comm) { return rfCommSuspend(comm, RF_SUSPEND_MEM); }

TEST_P(Suspension, CallsGoOnWhereTheyLeftOff) {
  run([](Team team) {
    Comm comm(team);
    Cases cases(comm.size(), 5);
    for (int round = 0; round < 3; ++round) {
      play(comm, cases.many(10, usual_most_bytes()));
      on_all(comm, suspend);
      on_all(comm, rfCommResume);
    }
    play(comm, sampler(comm.size()));
  });
}

TEST_P(Suspension, CallsInBetweenAreRefusedAndHarmNothing) {
  run([](Team team) {
    Comm comm(team);
    EXPECT_EQ(rfCommResume(comm.get()), rfInvalidUsage);
    EXPECT_EQ(rfCommSuspend(comm.get(), 0), rfInvalidArgument);
    on_all(comm, suspend);
    EXPECT_EQ(info_of(comm.get()).suspended, 1);
    EXPECT_EQ(rfBarrier(comm.get(), team[0].stream()), rfInvalidUsage);
    EXPECT_EQ(suspend(comm.get()), rfInvalidUsage);
    on_all(comm, rfCommResume);
    play(comm, sampler(comm.size()));
    on_all(comm, suspend);  // it can be destroyed like that
  });
}

TEST_P(Suspension, TheGpuGetsItsMemoryBack) {
  if (GetParam().backend != Backend::Gpu || !GetParam().one_node()) {
    GTEST_SKIP() << "needs GPU ranks on one node";
  }
  run([](Team team) {
    Comm comm(team);
    play(comm, sampler(comm.size()));
    const size_t promised = info_of(comm.get()).suspendableBytes;
    EXPECT_TRUE(comm.size() == 1 || promised > 0);
    const gpu::DeviceScope scope(team[0].device);
    meet(team);
    const size_t before = gpu::free_memory();
    on_all(comm, suspend);
    meet(team);
    EXPECT_GE(gpu::free_memory(), before + promised);
    meet(team);
  });
}

}  // namespace
}  // namespace rf::test
