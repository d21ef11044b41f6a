// Many mixed calls on one communicator.
#include "faults/faults.hpp"
#include "support/resources.hpp"

namespace rf::test {
namespace {

RF_SUITE(Soak, choose({{Backend::Host, 2, Launch::Processes}, {Backend::Gpu, 2, Launch::Group}}));

TEST_P(Soak, MixedCallsStayRightAndMemoryDoesNotGrow) {
  run([](Team team) {
    constexpr uint64_t kCallsAtOnce = 250;
    Comm comm(team);
    Cases cases(comm.size(), 1);
    const auto stretch = [&](size_t most_bytes) {
      play(comm, cases.many(kCallsAtOnce, most_bytes),
           [&] { return cases.random.pick<size_t>({1, 1, 1, 4}); });
    };
    // The harness keeps a buffer for the largest result that it has checked.
    play(comm, Cases(comm.size(), 2).sized(Kind::AllReduce, 2'500'000));
    // The first calls touch pages and build schedules, which then stay.
    for (const size_t most_bytes : {2'000'000, 2'000'000, 2'000, 2'000}) stretch(most_bytes);
    meet(team);
    const Resources before = Resources::now();
    const size_t device_bytes = info_of(comm.get()).deviceBytes;
    meet(team);
    for (uint64_t done = 0; done < options().soak_calls / kCallsAtOnce; ++done) {
      stretch(done % 100 == 7 ? 2'000'000 : 1'000);
    }
    meet(team);
    EXPECT_EQ(before.growth(), "");
    EXPECT_EQ(info_of(comm.get()).deviceBytes, device_bytes);
    const Resources after = Resources::now();
    // Less than a byte for each of a million calls.
    EXPECT_LE(after.heap_bytes, before.heap_bytes + 900'000);
    if (!kSanitized) {
      EXPECT_LE(after.resident_bytes, before.resident_bytes + (32 << 20));
    }
    meet(team);
  });
}

}  // namespace
}  // namespace rf::test
