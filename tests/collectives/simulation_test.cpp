// rfGroupSimulateEnd gives a time, and leaves no trace.
#include "collectives/setups.hpp"

namespace rf::test {
namespace {

RF_SUITE(Simulation,
         choose({{Backend::Host, 3, Launch::Threads},
                 {Backend::Host, 3, Launch::Threads, "2,1"},
                 {Backend::Gpu, 3, Launch::Processes}},
                [](const Setup& setup) { return setup.ranks > 1 && has_own_threads(setup); }));

template <class Calls>
double simulated_seconds(Calls calls) {
  require(rfGroupStart(), "rfGroupStart");
  calls();
  double seconds = -1;
  require(rfGroupSimulateEnd(&seconds), "rfGroupSimulateEnd");
  return seconds;
}

TEST_P(Simulation, OneRankSimulatesEachKindOfCallAndAllGoOn) {
  run([](Rank& me) {
    Comm comm(me);
    std::byte* const in = me.arena();
    std::byte* const out = in + (1 << 20);
    const std::vector<int> before(1024, 7);
    me.copy(out, before.data(), before.size() * sizeof(int));
    const auto sum = [&](size_t count) {
      require(rfAllReduce(in, out, count, rfInt32, rfSum, comm.get(), me.stream()), "the sum");
    };
    if (me.id == 1) {
      const double small = simulated_seconds([&] { sum(1024); });
      EXPECT_GT(small, 0);
      EXPECT_GT(simulated_seconds([&] { sum(1 << 18); }), small);
      EXPECT_DOUBLE_EQ(simulated_seconds([&] { sum(1024), sum(1024); }), 2 * small);
      EXPECT_EQ(simulated_seconds([] {}), 0);
      EXPECT_GT(
          simulated_seconds([&] { rfAlltoAll(in, out, 64, rfInt32, comm.get(), me.stream()); }), 0);
      EXPECT_GT(simulated_seconds([&] { rfSend(in, 64, rfInt32, 0, comm.get(), me.stream()); }), 0);
    }
    std::vector<int> after(before.size());
    me.synchronize();
    me.copy(after.data(), out, after.size() * sizeof(int));
    EXPECT_EQ(after, before);
    EXPECT_EQ(info_of(comm.get()).calls, 0U);

    me.copy(in, before.data(), before.size() * sizeof(int));
    sum(1024);
    if (me.id == 1) rfSend(out, 1000, rfInt32, 0, comm.get(), me.stream());
    if (me.id == 0) rfRecv(out, 1000, rfInt32, 1, comm.get(), me.stream());
    require(outcome(me, comm.get(), rfSuccess), "the real calls", comm.get());
    me.copy(after.data(), out, after.size() * sizeof(int));
    EXPECT_EQ(after, std::vector(before.size(), 7 * me.size));
  });
}

TEST(SimulatedGroups, OnlyTheOutermostCanBe) {
  double seconds = -1;
  EXPECT_EQ(rfGroupSimulateEnd(&seconds), rfInvalidUsage);
  EXPECT_EQ(rfGroupStart(), rfSuccess);
  EXPECT_EQ(rfGroupStart(), rfSuccess);
  EXPECT_EQ(rfGroupSimulateEnd(&seconds), rfInvalidUsage);
  EXPECT_EQ(rfGroupSimulateEnd(nullptr), rfInvalidArgument);
  EXPECT_EQ(rfGroupEnd(), rfInvalidUsage) << "the group is still open";
}

}  // namespace
}  // namespace rf::test
