// Rounding, range and NaN, with values whose right result is known by hand.
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "collectives/setups.hpp"

namespace rf::test {
namespace {

RF_SUITE(Numbers, choose({{Backend::Host, 8, Launch::Group},
                          {Backend::Host, 3, Launch::Processes},
                          {Backend::Host, 8, Launch::Threads, "3,2,2,1"},
                          {Backend::Gpu, 8, Launch::Group}}));

using Element = std::function<uint64_t(int rank, size_t index)>;

/// The result, after checking that the team's ranks agree on it.
std::vector<uint64_t> all_reduce(Comm& comm, const Format& format, rfRedOp_t op, size_t count,
                                 const Element& element) {
  std::vector<std::byte> bytes(count * format.bytes);
  for (const Member& me : comm.members()) {
    for (size_t i = 0; i < count; ++i) {
      const uint64_t bits = element(me.id, i);
      std::memcpy(&bytes[i * format.bytes], &bits, format.bytes);
    }
    me.rank->copy(me.rank->arena(), bytes.data(), bytes.size());
  }
  require(rfGroupStart(), "rfGroupStart");
  for (const Member& me : comm.members()) {
    std::byte* const buffer = me.rank->arena();
    require(rfAllReduce(buffer, buffer, count, format.type, op, me.handle, me.rank->stream()),
            "rfAllReduce");
  }
  require(rfGroupEnd(), "rfGroupEnd");
  std::vector<uint64_t> first;
  for (const Member& me : comm.members()) {
    require(outcome(*me.rank, me.handle, rfSuccess), "the all-reduce", me.handle);
    me.rank->copy(bytes.data(), me.rank->arena(), bytes.size());
    std::vector<uint64_t> result(count);
    for (size_t i = 0; i < count; ++i)
      std::memcpy(&result[i], &bytes[i * format.bytes], format.bytes);
    if (first.empty()) first = result;
    EXPECT_TRUE(result == first) << "rank " << me.id << " has other bits";
  }
  return first;
}

/// Runs `check` on a communicator of each kind that promises to round once.
void with_one_rounding(Team team, const std::function<void(Comm&)>& check) {
  for (const rfConfig_t& config : {config_for(rfAlgoDirect), config_for(rfAlgoRing, true)}) {
    if (config.reproducible == 0 && !team[0].setup.one_node()) continue;
    SCOPED_TRACE(config.reproducible == 0 ? "direct" : "reproducible");
    Comm comm(team, config);
    check(comm);
  }
}

void with_each_algorithm(Team team, const std::function<void(Comm&)>& check) {
  for (const rfAlgorithm_t algorithm : kAlgorithms) {
    SCOPED_TRACE(testing::Message() << "algorithm " << algorithm);
    Comm comm(team, config_for(algorithm));
    check(comm);
  }
}

// With kSmallPaths, one on each of the paths.
constexpr std::array<size_t, 2> kCounts{67, 3'001};

TEST_P(Numbers, Bfloat16AddsOnesTo256WithoutLosingThem) {
  run({kSmallPaths}, [](Team team) {
    with_one_rounding(team, [](Comm& comm) {
      const Format& format = format_of(rfBfloat16);
      const size_t ranks = comm.size();
      const double wanted = ranks == 8 ? 264 : format.decode(format.encode(255.0 + comm.size()));
      for (const size_t count : kCounts) {
        const auto element = [&](size_t rank, size_t i) {
          return i % ranks == rank ? 0x4380 : 0x3f80;
        };
        for (const uint64_t got : all_reduce(comm, format, rfSum, count, element)) {
          ASSERT_EQ(format.decode(got), wanted);
        }
      }
    });
  });
}

TEST_P(Numbers, TheFloat16AverageOf65504Is65504) {
  run({kSmallPaths}, [](Team team) {
    with_one_rounding(team, [](Comm& comm) {
      const Format& format = format_of(rfFloat16);
      for (const size_t count : kCounts) {
        for (const uint64_t got :
             all_reduce(comm, format, rfAvg, count, [](int, size_t) { return 0x7bff; })) {
          ASSERT_EQ(format.decode(got), 65504);
        }
      }
    });
  });
}

TEST_P(Numbers, TheAverageOfTheLeastSubnormalIsThatValueInFloat16AndFloat8) {
  run({kSmallPaths}, [](Team team) {
    with_each_algorithm(team, [](Comm& comm) {
      for (const rfDataType_t type : {rfFloat16, rfFloat8e4m3, rfFloat8e5m2}) {
        for (const size_t count : kCounts) {
          EXPECT_EQ(all_reduce(comm, format_of(type), rfAvg, count, [](int, size_t) { return 1; }),
                    std::vector<uint64_t>(count, 1));
        }
      }
    });
  });
}

TEST_P(Numbers, AnAverageOfTheLargestValuesIsFinite) {
  run({kSmallPaths}, [](Team team) {
    with_each_algorithm(team, [](Comm& comm) {
      for (const Format& format : std::span(kFormats).subspan(rfFloat16)) {
        const std::array extremes{format.encode(format.largest()),
                                  format.encode(-format.largest())};
        for (const size_t count : kCounts) {
          const auto got = all_reduce(comm, format, rfAvg, count,
                                      [&](int, size_t i) { return extremes.at(i % 2); });
          for (size_t i = 0; i < count; ++i) {
            const double share = format.decode(got[i]) / format.decode(extremes.at(i % 2));
            // fp8 partial sums stop growing once a term is below their last place.
            ASSERT_TRUE(share <= 1 && share > (format.bytes == 1 ? 0 : 0.7))
                << format.name << ": " << share;
          }
        }
      }
    });
  });
}

TEST_P(Numbers, NanOnAnyOneRankSurvivesMinAndMax) {
  run({kSmallPaths}, [](Team team) {
    with_each_algorithm(team, [](Comm& comm) {
      const size_t period = comm.size() + 1;  // in the last place no rank has one
      for (const Format& format : std::span(kFormats).subspan(rfFloat16)) {
        const uint64_t nan = format.encode(std::numeric_limits<double>::quiet_NaN());
        const auto element = [&](size_t rank, size_t i) {
          if (i % period != rank) return format.encode(rank % 2 == 0 ? -2 : 2);
          return i / period % 2 == 0 ? nan : format.mask();  // of either sign
        };
        for (const auto& [op, count] :
             {std::pair(rfMin, kCounts[0]), std::pair(rfMax, kCounts[0]),
              std::pair(rfMin, kCounts[1]), std::pair(rfMax, kCounts[1])}) {
          const auto got = all_reduce(comm, format, op, count, element);
          for (size_t i = 0; i < count; ++i) {
            ASSERT_EQ(std::isnan(format.decode(got[i])), i % period != period - 1)
                << format.name << ", operator " << op << ", element " << i << " of " << count;
          }
        }
      }
    });
  });
}

TEST_P(Numbers, TheSameValuesGiveTheSameBitsAtAnySizeAndPosition) {
  run([](Team team) {
    with_one_rounding(team, [](Comm& comm) {
      constexpr size_t kValues = 61;
      for (const rfDataType_t type : {rfFloat32, rfBfloat16, rfFloat64}) {
        const Format& format = format_of(type);
        std::vector<uint64_t> values(kValues * comm.size());
        Random random(type);
        // Of sizes so unlike that their sum depends on its order, even in a wide accumulator.
        for (uint64_t& value : values) {
          value = format.encode(std::ldexp(random.below(2'000'001) / 1e6 - 1, random.below(24)));
        }
        const auto reduce_from = [&](size_t shift, size_t count) {
          return all_reduce(comm, format, rfSum, count, [&](size_t rank, size_t i) {
            return values[rank * kValues + (i + shift) % kValues];
          });
        };
        const std::vector<uint64_t> wanted = reduce_from(0, kValues);
        for (const size_t count :
             {size_t{1}, size_t{500}, usual_most_bytes() / 29, usual_most_bytes() / 2}) {
          const std::vector<uint64_t> got = reduce_from(count, count);
          for (size_t i = 0; i < count; ++i) {
            ASSERT_EQ(got[i], wanted[(i + count) % kValues])
                << format.name << ", element " << i << " of " << count;
          }
        }
      }
    });
  });
}

TEST_P(Numbers, EveryFloat8ValueIsAddedRight) {
  run({kSmallPaths}, [](Team team) {
    Comm comm(team, config_for(rfAlgoAuto, true));
    // Rank 0 has each value in turn. The others add zero to the first 256, and then other values.
    const auto element = [](int rank, size_t i) -> uint64_t {
      return (rank == 0 ? i : rank == 1 ? i / 256 * 23 : 0) & 0xff;
    };
    for (const Format& format : {format_of(rfFloat8e4m3), format_of(rfFloat8e5m2)}) {
      for (const size_t count : {size_t{256}, 4 * kCounts[1]}) {
        const auto got = all_reduce(comm, format, rfSum, count, element);
        std::vector<uint64_t> elements(comm.size());
        for (size_t i = 0; i < count; ++i) {
          for (int rank = 0; rank < comm.size(); ++rank) elements[rank] = element(rank, i);
          ASSERT_EQ(got[i], reduce(format, Operator::Sum, elements))
              << format.name << ", element " << i;
        }
      }
    }
  });
}

TEST_P(Numbers, IntegersWrap) {
  run([](Team team) {
    Comm comm(team);
    const uint64_t ranks = comm.size();
    for (const Format& format : std::span(kFormats).first(rfFloat16)) {
      const uint64_t top = format.mask() >> 1;
      const auto got = all_reduce(comm, format, rfSum, 1, [&](int, size_t) { return top; });
      EXPECT_EQ(got[0], top * ranks & format.mask()) << format.name;
    }
  });
}

// The reference judges every other test, so it is held to values from the formats' standards.
TEST(Reference, KnowsTheFormats) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  struct Known {
    rfDataType_t type;
    double value;
    uint64_t bits;
    double rounded;
  };
  for (const Known& known : std::initializer_list<Known>{{rfFloat16, 1, 0x3c00, 1},
                                                         {rfFloat16, 65519, 0x7bff, 65504},
                                                         {rfFloat16, 65520, 0x7c00, kInfinity},
                                                         {rfFloat16, -0x1p-24, 0x8001, -0x1p-24},
                                                         {rfFloat16, 0x1p-25, 0, 0},
                                                         {rfBfloat16, 257, 0x4380, 256},
                                                         {rfBfloat16, 263, 0x4384, 264},
                                                         {rfFloat32, 0.1, 0x3dcccccd, 0.1F},
                                                         {rfFloat32, 0x1p-149, 1, 0x1p-149},
                                                         {rfFloat8e4m3, 1000, 0x7e, 448},
                                                         {rfFloat8e4m3, 0x1p-9, 0x01, 0x1p-9},
                                                         {rfFloat8e5m2, -1e6, 0xfb, -57344},
                                                         {rfFloat8e5m2, kInfinity, 0x7c, kInfinity},
                                                         {rfInt8, -3, 0xfd, -3}}) {
    const Format& format = format_of(known.type);
    EXPECT_EQ(format.encode(known.value), known.bits) << format.name << " " << known.value;
    EXPECT_EQ(format.decode(known.bits), known.rounded) << format.name << " " << known.value;
  }
}

}  // namespace
}  // namespace rf::test
