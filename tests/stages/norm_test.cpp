// rfAllReduceRmsNorm against float64.
#include <cmath>

#include "api/handles.hpp"
#include "comm/engine.hpp"
#include "stages/arrays.hpp"

namespace rf::test {
namespace {

RF_SUITE(Norm, stage_setups());
RF_SUITE(NormInGraphs, stage_setups(on_gpus_apart));
RF_SUITE(NormFaults, fault_setups());

struct NormCase {
  rfDataType_t type;
  size_t rows;
  size_t hidden;
  bool in_place = false;
  bool skewed = false;
  std::optional<rfRmsNormConfig_t> config{};
  uint64_t seed = 0;

  [[nodiscard]] Doubles values(size_t count, uint64_t which) const {
    return awkward_values(type, count, mix(seed, which));
  }
  [[nodiscard]] Doubles send(int rank) const { return values(rows * hidden, 2 + rank); }
};

struct NormArrays {
  NormArrays(const Member& me, const NormCase& its_case)
      : what(its_case),
        shelf(*me.rank, 4 * what.rows * what.hidden * format_of(what.type).bytes + (8 << 20)) {
    const auto skew = [&](uint64_t which) {
      return what.skewed ? mix(me.id, what.seed + which) % 8 : 0;
    };
    const size_t count = what.rows * what.hidden;
    send = shelf.take(what.type, count, skew(0));
    residual = shelf.take(what.type, count, skew(1));
    weight = shelf.take(what.type, what.hidden, skew(2));
    norm_out = what.in_place ? send : shelf.take(what.type, count, skew(3));
    residual_out = what.in_place ? residual : shelf.take(what.type, count, skew(4));
    load(me);
  }

  void load(const Member& me) const {
    send.write(what.send(me.id));
    residual.write(what.values(what.rows * what.hidden, 0));
    weight.write(what.values(what.hidden, 1));
  }

  [[nodiscard]] rfResult_t call(const Member& me) const {
    return rfAllReduceRmsNorm(send.data(), residual.data(), weight.data(), norm_out.data(),
                              residual_out.data(), what.rows, what.hidden, what.type,
                              what.config ? &*what.config : nullptr, me.handle, me.rank->stream());
  }

  /// With the bounds of docs/inference.md.
  void check(int ranks) const {
    const double u = unit_roundoff(what.type);
    const double tiny = least_subnormal(what.type);
    Doubles exact = what.values(what.rows * what.hidden, 0);
    Doubles sizes(exact.size());
    std::ranges::transform(exact, sizes.begin(), [](double value) { return std::abs(value); });
    for (int rank = 0; rank < ranks; ++rank) {
      for (size_t i = 0; const double value : what.send(rank)) {
        exact[i] += value;
        sizes[i++] += std::abs(value);
      }
    }
    const Doubles sums = residual_out.read();
    const Doubles norms = norm_out.read();
    const Doubles weights = what.values(what.hidden, 1);
    const double epsilon = what.config ? what.config->epsilon : 1e-6F;
    const double bias = what.config ? what.config->bias : 0;
    for (size_t first = 0; first < exact.size(); first += what.hidden) {
      double squares = 0;
      for (size_t i = first; i < first + what.hidden; ++i) squares += sums[i] * sums[i];
      const double scale = 1 / std::sqrt(squares / static_cast<double>(what.hidden) + epsilon);
      for (size_t i = first; i < first + what.hidden; ++i) {
        const double factor = bias + weights[i - first];
        const double normed = sums[i] * scale * factor;
        const bool right = std::abs(sums[i] - exact[i]) <=
                               u * std::abs(exact[i]) + ranks * 0x1p-23 * sizes[i] + tiny &&
                           std::abs(norms[i] - normed) <=
                               (u + 0x1p-17) * std::abs(normed) + tiny * (1 + std::abs(factor));
        if (right) continue;
        FAIL() << "element " << i << " has " << sums[i] << " and " << norms[i] << " for "
               << exact[i] << " and " << normed;
      }
    }
  }

  NormCase what;
  Shelf shelf;
  Array send, residual, weight, norm_out, residual_out;
};

void check_norm(Comm& comm, const NormCase& what) {
  SCOPED_TRACE(text("{} x {} {}, in place {}, skewed {}", what.rows, what.hidden,
                    format_of(what.type).name, what.in_place, what.skewed));
  std::vector<NormArrays> arrays;
  for (const Member& me : comm.members()) arrays.emplace_back(me, what);
  complete(comm, [&](size_t slot, const Member& me) { return arrays[slot].call(me); });
  std::vector<uint64_t> digests;
  for (const NormArrays& each : arrays)
    digests.push_back(mix(each.norm_out.digest(), each.residual_out.digest()));
  expect_same_on_all_ranks(comm, digests);
  if (comm.members()[0].id == 0) arrays[0].check(comm.size());
}

TEST_P(Norm, RandomShapesMatchFloat64AndAllRanksGetTheSameBits) {
  run([](Team team) {
    Comm comm(team);
    Random random(options().seed);
    const size_t most =
        by_effort<size_t>(600, 20'000, on_gpus(team[0].setup) ? 400'000 : 20'000, 1'000'000);
    for (int round = 0; round < by_effort(4, 12, 18, 100); ++round) {
      NormCase what{random.pick({rfFloat16, rfBfloat16, rfFloat32}), 0, 0, random.one_in(2),
                    random.one_in(3)};
      const auto odd = 1 + random.below<size_t>(random.pick<size_t>({20, 700, 18'000}));
      what.hidden =
          std::min(random.one_in(3) ? random.pick<size_t>({128, 4096, 7168, 8192}) : odd, most);
      what.rows = random.below(1 + most / what.hidden / random.pick({1, 8}) % 700) +
                  (random.one_in(20) ? 0 : 1);
      if (random.one_in(2)) what.config = {sizeof(rfRmsNormConfig_t), 1e-5F, 1};
      what.seed = random.next();
      check_norm(comm, what);
      play(comm, Cases(comm.size(), round).many(1, 2'000));  // which shares its packet areas
    }
  });
}

TEST_P(Norm, ACallLongerThanItsSlotsOrItsScratchMemoryIsRight) {
  const bool one_cpu_setup = GetParam().launch == Launch::Group && !kSanitized;
  if (options().effort < Effort::Normal || (!on_gpus(GetParam()) && !one_cpu_setup))
    GTEST_SKIP() << "takes long";
  run([](Team team) {
    Comm comm(team);
    check_norm(comm, {rfBfloat16, 1'030, 8'192, true});
  });
}

TEST_P(Norm, TheSumIsRoundedOnceAndNoBitsAreLostInAPacket) {
  run([](Team team) {
    Comm comm(team);
    std::vector<NormArrays> arrays;
    for (const Member& me : comm.members()) {
      const NormArrays& mine = arrays.emplace_back(me, NormCase{rfBfloat16, 2, 8});
      mine.send.write(Doubles(16, me.id == 0 ? 256 : me.id == 1 ? 1 : 0));
      mine.residual.write(Doubles(16, 1));
      const std::array<uint32_t, 4> empty_packet{0xfff7a5c3, 0xfff7a5c3, 0xfff7a5c3, 0xfff7a5c3};
      me.rank->copy(mine.send.data<std::byte>() + 16, empty_packet.data(), sizeof empty_packet);
    }
    complete(comm, [&](size_t slot, const Member& me) { return arrays[slot].call(me); });
    const Doubles sums = arrays[0].residual_out.read();
    if (comm.size() > 1) {
      EXPECT_EQ(sums[0], 258) << "rounding 257 first gives 256";
    }
    EXPECT_EQ(sums[8], 1);
    EXPECT_TRUE(std::isnan(sums[9]));
    const Doubles norms = arrays[0].norm_out.read();
    EXPECT_TRUE(std::isfinite(norms[7]) && std::isnan(norms[8])) << "NaN spreads over its own row";
  });
}

TEST_P(NormInGraphs, ReplaysTakeNewValues) {
  run([](Rank& me) {
    Comm comm(me);
    const Member& member = comm.members()[0];
    NormArrays arrays(member, {rfFloat16, by_effort<size_t>(2, 33, 33, 33),
                               by_effort<size_t>(128, 4096, 4096, 4096)});
    const auto replay = capture(comm, [&] { require(arrays.call(member), "the captured call"); });
    for (arrays.what.seed = 1; arrays.what.seed <= 3; ++arrays.what.seed) {
      arrays.load(member);
      replay();
      arrays.check(me.size);
    }
  });
}

TEST_P(NormInGraphs, AGraphKeepsTheScratchMemoryOfADestroyedCommunicatorAndLeavesNaN) {
  run([](Rank& me) {
    Comm comm(me);
    const Member& member = comm.members()[0];
    const NormArrays arrays(member, {rfFloat32, 1, 8200});  // too long a row to fuse
    const auto replay = capture(comm, [&] { require(arrays.call(member), "the captured call"); });
    const gpu::DeviceScope scope(me.device);
    const Engine& engine = find_communicator(comm.get())->engine();
    ASSERT_NE(engine.scratch().device_bytes(), 0);
    const std::byte* scratch = engine.scratch().get(engine.tracker(), me.device).data();
    me.meet();
    require(rfCommDestroy(comm.release()), "rfCommDestroy");
    ASSERT_NO_THROW((void)Tracker(me.device).check("scratch", scratch, 1, 1, Use::Write));
    replay();
    EXPECT_TRUE(std::isnan(arrays.norm_out.read().back()));
  });
}

TEST_P(NormFaults, RanksThatDifferGetBothCallsAndNaN) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const NormCase usual{rfBfloat16, 4, 64};
    const auto differ = [&](const NormCase& odd, const Facts& facts) {
      Comm comm(me);
      const NormArrays arrays(comm.members()[0], is_last(me) ? odd : usual);
      expect_failure(me, comm.get(), arrays.call(comm.members()[0]), -1, rfMismatch, facts);
      if (!me.setup.one_node()) return;  // there the first to notice may only be a neighbour
      EXPECT_TRUE(std::isnan(arrays.norm_out.read().back()) &&
                  std::isnan(arrays.residual_out.read()[0]));
    };
    differ({rfBfloat16, 8, 32}, {"AllReduceRmsNorm #1 (4 x 64 x bfloat16)", "(8 x 32 x bfloat16)"});
    differ({rfBfloat16, 4, 64, false, false, {{sizeof(rfRmsNormConfig_t), 1e-5F, 0}}},
           {"epsilon or bias differs"});
  });
}

TEST_P(NormFaults, BadArgumentsAreRefusedOnAllRanks) {
  run([](Rank& me) {
    std::byte* a = me.arena();
    const auto call = [&](std::byte* norm_out, std::byte* residual_out, size_t hidden,
                          rfDataType_t type, float epsilon = 0) {
      return [=, &me](rfComm_t comm) {
        const rfRmsNormConfig_t config{sizeof config, epsilon, 0};
        return rfAllReduceRmsNorm(a, a + 4096, a + 8192, norm_out, residual_out, 2, hidden, type,
                                  &config, comm, me.stream());
      };
    };
    expect_refusal(
        me, {call(a + 4, a + 4096, 64, rfFloat32), {"sendbuff and normOut overlap", "4 bytes"}});
    expect_refusal(me, {call(a, a, 64, rfFloat32), {"sendbuff and residualOut overlap"}});
    expect_refusal(
        me, {call(a, nullptr, 64, rfFloat32), {"residualOut needs 512 bytes, but it is null"}});
    expect_refusal(
        me,
        {call(a, a + 4096, 0, rfFloat32), {"hidden is 0; use 1 to 1048576"}, rfInvalidArgument});
    expect_refusal(me, {call(a, a + 4096, 64, rfInt32), {"datatype is int32"}, rfInvalidArgument});
    expect_refusal(me,
                   {call(a, a + 4096, 64, rfFloat32, -1), {"epsilon is -1"}, rfInvalidArgument});
  });
}

}  // namespace
}  // namespace rf::test
