// MI300's fp8 formats, which only some ranks reduce.
#include <gmock/gmock.h>

#include "base/float_reference.hpp"
#include "collectives/setups.hpp"

namespace rf::test {
namespace {

RF_SUITE(Fnuz,
         choose({{Backend::Host, 2, Launch::Threads},
                 {Backend::Host, 2, Launch::Threads, "1"},
                 {Backend::Gpu, 2, Launch::Processes}},
                [](const Setup& setup) { return setup.ranks == 2 && has_own_threads(setup); }));

using Octets = std::vector<uint8_t>;

/// In place. Returns the call's outcome, and leaves its output in `data`.
rfResult_t sum_bytes(const Rank& me, rfComm_t comm, rfDataType_t type, Octets& data) {
  me.copy(me.arena(), data.data(), data.size());
  const rfResult_t result = outcome(
      me, comm, rfAllReduce(me.arena(), me.arena(), data.size(), type, rfSum, comm, me.stream()));
  me.copy(data.data(), me.arena(), data.size());
  return result;
}

bool reduces_fnuz(rfComm_t comm) {
  const std::string target = info_of(comm).target;
  return target.empty() || target == "gfx942";
}

TEST_P(Fnuz, EveryPairOfValuesIsAddedRightOrRefused) {
  run([](Rank& me) {
    for (const auto& [type, format] :
         {std::pair(rfFloat8e4m3fnuz, ReferenceFloat(4, 3, false, true)),
          {rfFloat8e5m2fnuz, ReferenceFloat(5, 2, false, true)}}) {
      Comm comm(me);
      Octets data(size_t{256} * 256);
      Octets wanted(data.size());
      for (uint32_t i = 0; i < data.size(); ++i) {
        data[i] = static_cast<uint8_t>(me.id == 0 ? i % 256 : i / 256);
        wanted[i] =
            static_cast<uint8_t>(format.encode(format.decode(i % 256) + format.decode(i / 256)));
      }
      const bool offered = reduces_fnuz(comm.get());
      const rfResult_t result = sum_bytes(me, comm.get(), type, data);
      if (offered) {
        EXPECT_EQ(result, rfSuccess);
        EXPECT_TRUE(data == wanted) << "type " << type;
      } else {
        EXPECT_THAT(rfGetLastError(comm.get()), testing::HasSubstr("only CPU ranks and gfx942"));
        rfCommAbort(comm.release());
      }
    }
  });
}

TEST_P(Fnuz, AFailedSumLeavesTheirOwnNan) {
  run([](Rank& me) {
    Comm comm(me);
    if (!reduces_fnuz(comm.get())) GTEST_SKIP() << "needs gfx942";
    Octets data(100 + me.id, 0x40);
    EXPECT_EQ(sum_bytes(me, comm.get(), rfFloat8e4m3fnuz, data), rfMismatch);
    EXPECT_EQ(data, Octets(data.size(), 0x80));
    me.meet();
    rfCommAbort(comm.release());
  });
}

}  // namespace
}  // namespace rf::test
