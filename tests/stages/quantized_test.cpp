// rfAllReduceQuantized against float64, within the bound of docs/inference.md.
#include <cmath>

#include "stages/arrays.hpp"

namespace rf::test {
namespace {

RF_SUITE(Quantized, stage_setups());
RF_SUITE(QuantizedInGraphs, stage_setups(on_gpus_apart));
RF_SUITE(QuantizedInGroups, fault_setups());
RF_SUITE(QuantizedFaults, fault_setups());

struct QuantizedCase {
  rfDataType_t type;
  size_t count;
  int bits;
  rfRedOp_t op = rfSum;
  bool in_place = false;
  size_t skew = 0;
  std::function<Doubles(int rank)> values{};
};

void expect_within_bound(const QuantizedCase& what, int ranks, const Doubles& found) {
  constexpr size_t kBlock = 32;
  Doubles exact(what.count);
  Doubles largest(ceil_div(what.count, kBlock));  // summed over the ranks
  std::vector<bool> special(largest.size());
  for (int rank = 0; rank < ranks; ++rank) {
    const Doubles values = what.values(rank);
    Doubles own(largest.size());
    for (size_t i = 0; i < what.count; ++i) {
      exact[i] += values[i];
      if (std::isfinite(values[i]))
        own[i / kBlock] = std::max(own[i / kBlock], std::abs(values[i]));
      special[i / kBlock] = special[i / kBlock] || !std::isfinite(values[i]);
    }
    std::ranges::transform(largest, own, largest.begin(), std::plus());
  }
  const double divisor = what.op == rfAvg ? ranks : 1;
  const double u = unit_roundoff(what.type);
  const double tiny = (2 * ranks + 2) * least_subnormal(what.type);
  for (size_t i = 0; i < what.count; ++i) {
    const double q = (1 << (what.bits - 1)) - (special[i / kBlock] ? 2 : 1);
    const double error =
        largest[i / kBlock] / divisor * (1.01 * (1 + 1 / (4 * q)) / q + ranks * 0x1p-23);
    const double wanted = exact[i] / divisor;
    const bool right = std::isnan(wanted)   ? std::isnan(found[i])
                       : std::isinf(wanted) ? found[i] == wanted
                                            : std::abs(found[i] - wanted) <=
                                                  (1 + u) * error + u * std::abs(wanted) + tiny;
    if (!right)
      FAIL() << "element " << i << " is " << found[i] << " for " << wanted << ", within " << error;
  }
}

/// Returns the first of this thread's results.
Doubles check_quantized(Comm& comm, const QuantizedCase& what) {
  SCOPED_TRACE(text("{} x {} in {} bits, op {}", what.count, format_of(what.type).name, what.bits,
                    static_cast<int>(what.op)));
  std::vector<Shelf> shelves;
  std::vector<std::pair<Array, Array>> arrays;
  for (const Member& me : comm.members()) {
    Shelf& shelf = shelves.emplace_back(
        *me.rank, (what.in_place ? 1 : 2) * what.count * format_of(what.type).bytes + 4096);
    const Array send = shelf.take(what.type, what.values(me.id), what.skew * (me.id + 1) % 8);
    arrays.emplace_back(send, what.in_place ? send : shelf.take(what.type, what.count, what.skew));
  }
  complete(comm, [&](size_t slot, const Member& me) {
    return rfAllReduceQuantized(arrays[slot].first.data(), arrays[slot].second.data(), what.count,
                                what.type, what.op, what.bits, me.handle, me.rank->stream());
  });
  std::vector<uint64_t> digests;
  for (const auto& [send, recv] : arrays) digests.push_back(recv.digest());
  expect_same_on_all_ranks(comm, digests);
  Doubles found = arrays[0].second.read();
  if (comm.members()[0].id == 0) expect_within_bound(what, comm.size(), found);
  return found;
}

TEST_P(Quantized, RandomShapesKeepTheBoundAndAllRanksGetTheSameBits) {
  run([](Team team) {
    Comm comm(team);
    Random random(options().seed);
    const size_t most =
        by_effort<size_t>(700, 20'000, on_gpus(team[0].setup) ? 300'000 : 20'000, 1'000'000);
    for (int round = 0; round < by_effort(6, 18, 27, 180); ++round) {
      QuantizedCase what{std::array{rfFloat16, rfBfloat16, rfFloat32}[(round + round / 3) % 3],
                         random.below(random.pick<size_t>({70, most / 8, most})),
                         8 - round % 3 * 2,
                         random.pick({rfSum, rfAvg}),
                         random.one_in(2),
                         random.pick<size_t>({0, 0, 1, 3})};
      what.values = [&](int rank) {
        return awkward_values(what.type, what.count, mix(round, rank));
      };
      check_quantized(comm, what);
    }
  });
}

TEST_P(Quantized, ACallLongerThanItsScratchMemoryIsRight) {
  const bool one_setup =
      GetParam().ranks == 2 && GetParam().launch != Launch::Threads && !kSanitized;
  if (options().effort < Effort::Normal || !one_setup) GTEST_SKIP() << "takes long";
  run([](Team team) {
    Comm comm(team);
    QuantizedCase what{rfFloat32, 15'000'001, 8, rfSum, true};
    what.values = [&](int rank) {
      Doubles values(what.count);
      for (size_t i = 0; i < what.count; ++i)
        values[i] = static_cast<double>(i * (rank + 1) % 1009);
      return values;
    };
    check_quantized(comm, what);
  });
}

TEST_P(Quantized, NaNAndInfinitiesAreKeptAndHarmNoOtherElement) {
  run([](Team team) {
    Comm comm(team);
    for (const int bits : {8, 6, 4}) {
      QuantizedCase what{std::array{rfFloat16, rfBfloat16, rfFloat32}[bits % 3], 200, bits,
                         bits == 6 ? rfAvg : rfSum};
      what.values = [&](int rank) {
        Doubles values = awkward_values(what.type, what.count, rank);
        const bool last = rank == comm.size() - 1;
        if (rank == 0) values[3] = values[70] = INFINITY;
        if (last) values[4] = values[70] = -INFINITY;
        if (last) values[5] = values[199] = NAN;
        return values;
      };
      check_quantized(comm, what);
    }
  });
}

TEST_P(Quantized, AnAverageOfTheLargestOrTheSmallestValuesStaysThat) {
  run([](Team team) {
    Comm comm(team);
    for (const rfDataType_t type : {rfFloat16, rfBfloat16, rfFloat32}) {
      QuantizedCase what{type, 64, type == rfFloat16 ? 4 : 8, rfAvg};
      what.values = [&](int /*rank*/) {
        Doubles values(32, -format_of(type).largest());
        values.resize(64, least_subnormal(rfFloat16));
        return values;
      };
      const Doubles found = check_quantized(comm, what);
      EXPECT_TRUE(std::isfinite(found[0]));
      EXPECT_NEAR(found[63], least_subnormal(rfFloat16), least_subnormal(rfFloat16) / 32);
    }
  });
}

TEST_P(QuantizedInGroups, OneRankMayGroupItWithAnotherCommunicatorsCall) {
  run([](Rank& me) {
    const Comm first(me, impatient(me.setup));
    const Comm second(me, impatient(me.setup));
    Shelf shelf(me);
    for (const int quantized_at : {0, 1}) {
      const std::array arrays{shelf.take(rfFloat32, Doubles(64, 127)),
                              shelf.take(rfFloat32, Doubles(64, 127))};
      me.meet();
      if (is_last(me)) require(rfGroupStart(), "rfGroupStart");
      for (int at = 0; rfComm_t comm : {first.get(), second.get()}) {
        void* data = arrays.at(at).data();
        require(at++ == quantized_at
                    ? rfAllReduceQuantized(data, data, 64, rfFloat32, rfSum, 8, comm, me.stream())
                    : rfAllReduce(data, data, 64, rfFloat32, rfSum, comm, me.stream()),
                "the call");
      }
      if (is_last(me)) require(rfGroupEnd(), "rfGroupEnd");
      for (const Array& sums : arrays) EXPECT_NEAR(sums.read().back(), 127 * me.size, me.size);
    }
  });
}

TEST_P(QuantizedInGraphs, ReplaysTakeNewValues) {
  run([](Rank& me) {
    Comm comm(me);
    QuantizedCase what{rfBfloat16, by_effort<size_t>(500, 50'001, 50'001, 50'001), 6};
    const Array data = Shelf(me).take(what.type, what.count);
    const auto replay = capture(comm, [&] {
      require(rfAllReduceQuantized(data.data(), data.data(), what.count, what.type, rfSum,
                                   what.bits, comm.get(), me.stream()),
              "the captured call");
    });
    for (int round = 0; round < 3; ++round) {
      what.values = [&](int rank) {
        return awkward_values(what.type, what.count, mix(round, rank));
      };
      data.write(what.values(me.id));
      replay();
      expect_within_bound(what, me.size, data.read());
    }
  });
}

TEST_P(QuantizedFaults, RanksThatDifferInBitsGetBothCallsUnderTheirOwnNumbers) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    Comm comm(me);
    const Array data = Shelf(me).take(rfFloat16, Doubles(100, 1));
    const auto call = [&](int bits) {
      return rfAllReduceQuantized(data.data(), data.data(), 100, rfFloat16, rfAvg, bits, comm.get(),
                                  me.stream());
    };
    require(outcome(me, comm.get(), call(8)), "the first call");
    me.meet();
    expect_failure(
        me, comm.get(), call(is_last(me) ? 4 : 8), -1, rfMismatch,
        {"AllReduceQuantized #2 (100 x float16, avg, 8 bits)", "#2 (100 x float16, avg, 4 bits)"});
    EXPECT_TRUE(std::isnan(data.read()[99]));
  });
}

TEST_P(QuantizedFaults, BadArgumentsAreRefusedOnAllRanks) {
  run([](Rank& me) {
    const auto call = [&](size_t shift, size_t count, rfRedOp_t op, int bits) {
      return [=, &me](rfComm_t comm) {
        return rfAllReduceQuantized(me.arena(), me.arena() + shift, count, rfFloat32, op, bits,
                                    comm, me.stream());
      };
    };
    expect_refusal(me, {call(0, 64, rfSum, 5), {"bits is 5; use 8, 6 or 4"}, rfInvalidArgument});
    expect_refusal(me, {call(0, 64, rfMax, 8), {"use rfSum or rfAvg"}, rfInvalidArgument});
    expect_refusal(me, {call(8, 64, rfSum, 8), {"sendbuff and recvbuff overlap"}});
    expect_refusal(me, {call(0, SIZE_MAX / 2, rfSum, 8), {"overflow"}, rfInvalidArgument});
  });
}

}  // namespace
}  // namespace rf::test
