// The benchmark's reference must accept any right reduction and no wrong one. It is held against
// ordinary arithmetic, done the way a ring does it: from any rank on, and rounded at every hop.
#include "bench/pattern.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <type_traits>
#include <vector>

#include "base/float_formats.hpp"
#include "platform/gpu.hpp"

namespace rf::bench {
namespace {

using Bytes = std::vector<std::byte>;
constexpr size_t kElements = 250;

struct Setting {
  rfDataType_t type;
  Op op;
  int ranks;

  [[nodiscard]] PatternJob job(Action action, int source, std::byte* data) const {
    return {.pattern = make_pattern(type, true, op, ranks, 7),
            .action = action,
            .data = data,
            .count = kElements,
            .source = source};
  }
  [[nodiscard]] Bytes written(Action action, int source) const {
    Bytes data(kElements * size_of(type));
    run_on_host(job(action, source, data.data()));
    return data;
  }
  [[nodiscard]] std::vector<Bytes> inputs() const {
    std::vector<Bytes> all;
    for (int rank = 0; rank < ranks; ++rank) all.push_back(written(Action::Fill, rank));
    return all;
  }
  [[nodiscard]] uint64_t wrong_in(Bytes result) const {
    return run_on_host(job(Action::Check, PatternJob::kReduced, result.data()));
  }
};

template <class Body>
void for_each_setting(std::initializer_list<int> rank_counts, Body body) {
  for (int type = 0; type <= rfFloat8e5m2; ++type) {
    for (const Op op : {Op::Sum, Op::Prod, Op::Max, Op::Min, Op::Avg}) {
      for (const int ranks : rank_counts) {
        const Setting setting{static_cast<rfDataType_t>(type), op, ranks};
        SCOPED_TRACE(testing::Message() << name(setting.type) << " " << name(op) << " " << ranks);
        body(setting);
      }
    }
  }
}

template <class T>
struct Native {
  using Stored = T;
  static T widen(T value) { return value; }
  static T narrow(T value) { return value; }
};

template <class Format, class Word>
struct Narrow : Format {
  using Stored = Word;
};

template <class Codec>
Bytes ring_of(const Setting& setting, const std::vector<Bytes>& inputs) {
  using Stored = typename Codec::Stored;
  using Value = decltype(Codec::widen(Stored{}));
  constexpr bool kReal = std::is_floating_point_v<Value>;
  using Wrapping = std::conditional_t<kReal, Value, uint64_t>;
  const auto rounded = [](auto value) {
    return Codec::widen(static_cast<Stored>(Codec::narrow(static_cast<Value>(value))));
  };
  Bytes result(inputs[0].size());
  for (size_t i = 0; i < kElements; ++i) {
    Value total{};
    for (size_t hop = 0; hop < inputs.size(); ++hop) {
      Stored stored{};
      std::memcpy(&stored, &inputs[(i + hop) % inputs.size()][i * sizeof stored], sizeof stored);
      Value next = Codec::widen(stored);
      // The least exact way to average, which is NCCL's.
      if (kReal && setting.op == Op::Avg) next = rounded(next * rounded(1.0 / setting.ranks));
      // NOLINTBEGIN(bugprone-signed-char-misuse): int8 elements are numbers
      const auto a = static_cast<Wrapping>(total);
      const auto b = static_cast<Wrapping>(next);
      // NOLINTEND(bugprone-signed-char-misuse)
      total = hop == 0                 ? next
              : setting.op == Op::Max  ? std::max(total, next)
              : setting.op == Op::Min  ? std::min(total, next)
              : setting.op == Op::Prod ? rounded(a * b)
                                       : rounded(a + b);
    }
    if (!kReal && setting.op == Op::Avg) total = rounded(total / static_cast<Value>(setting.ranks));
    const auto stored = static_cast<Stored>(Codec::narrow(total));
    std::memcpy(&result[i * sizeof stored], &stored, sizeof stored);
  }
  return result;
}

Bytes ring(const Setting& setting, const std::vector<Bytes>& inputs) {
  constexpr std::array kByType{ring_of<Native<int8_t>>,
                               ring_of<Native<uint8_t>>,
                               ring_of<Native<int32_t>>,
                               ring_of<Native<uint32_t>>,
                               ring_of<Native<int64_t>>,
                               ring_of<Native<uint64_t>>,
                               ring_of<Narrow<Float16, uint16_t>>,
                               ring_of<Native<float>>,
                               ring_of<Native<double>>,
                               ring_of<Narrow<Bfloat16, uint16_t>>,
                               ring_of<Narrow<Float8E4M3, uint8_t>>,
                               ring_of<Narrow<Float8E5M2, uint8_t>>};
  return kByType.at(setting.type)(setting, inputs);
}

TEST(BenchReference, AcceptsAnyOrderWithRoundingAtEveryHop) {
  for_each_setting({1, 2, 3, 7, 8, 24, 64, 100}, [](const Setting& setting) {
    EXPECT_EQ(setting.wrong_in(ring(setting, setting.inputs())), 0U);
  });
}

TEST(BenchReference, NoticesARankThatIsLeftOutOrTakenForAnother) {
  for_each_setting({2, 3, 8}, [](const Setting& setting) {
    for (int rank = 0; rank < setting.ranks; ++rank) {
      std::vector<Bytes> inputs = setting.inputs();
      inputs[rank] = inputs[(rank + 1) % setting.ranks];
      EXPECT_GT(setting.wrong_in(ring(setting, inputs)), 0U) << "twice instead of " << rank;
      inputs.erase(inputs.begin() + rank);
      EXPECT_GT(setting.wrong_in(ring(setting, inputs)), 0U) << "without " << rank;
    }
  });
}

TEST(BenchReference, CountsOneUnitInTheLastPlaceOfOneElement) {
  for_each_setting({4}, [](const Setting& setting) {
    const Bytes right = ring(setting, setting.inputs());
    for (const size_t element : {size_t{0}, kElements - 1}) {
      Bytes result = right;
      result[element * size_of(setting.type)] ^= std::byte{1};
      EXPECT_EQ(setting.wrong_in(result), 1U);
    }
  });
}

TEST(BenchReference, FindsEveryPoisonedElementWrong) {
  for_each_setting({1, 3, 8}, [](const Setting& setting) {
    EXPECT_EQ(setting.wrong_in(setting.written(Action::Poison, PatternJob::kReduced)), kElements);
    Bytes copied = setting.written(Action::Poison, 0);
    EXPECT_EQ(run_on_host(setting.job(Action::Check, 0, copied.data())), kElements);
  });
}

TEST(BenchData, DiffersBySeedRankAndIndex) {
  std::set<uint64_t> seen;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    std::vector<uint64_t> data(4 * kElements);
    run_on_host({.pattern = make_pattern(rfUint64, false, Op::Sum, 4, seed),
                 .data = reinterpret_cast<std::byte*>(data.data()),
                 .count = kElements,
                 .parts = 4});
    seen.insert(data.begin(), data.end());
  }
  EXPECT_EQ(seen.size(), 16 * kElements);
}

TEST(BenchKernel, FillsAndCountsAsTheHostDoes) {
  if (gpu::device_count() == 0) GTEST_SKIP() << "no GPU";
  const gpu::Stream stream = gpu::make_stream();
  const gpu::Memory device = gpu::allocate((kElements + 1) * sizeof(uint64_t));
  auto* counter = reinterpret_cast<unsigned long long*>(device.get()) + kElements;
  const auto run_on_gpu = [&](PatternJob job, Bytes& data) {
    unsigned long long wrong = 0;
    job.wrong = counter;
    gpu::copy(counter, &wrong, sizeof wrong, stream.get());
    gpu::copy(job.data, data.data(), data.size(), stream.get());
    gpu::launch(pattern_kernel(), 2, 1, kPatternThreads, &job, stream.get());
    gpu::copy(data.data(), job.data, data.size(), stream.get());
    gpu::copy(&wrong, counter, sizeof wrong, stream.get());
    gpu::synchronize(stream.get());
    return wrong;
  };
  for_each_setting({3, 8}, [&](const Setting& setting) {
    Bytes data = setting.written(Action::Poison, PatternJob::kReduced);
    const PatternJob check = setting.job(Action::Check, PatternJob::kReduced, device.get());
    EXPECT_EQ(run_on_gpu(check, data), kElements);
    run_on_gpu(setting.job(Action::Fill, 2, device.get()), data);
    EXPECT_TRUE(data == setting.written(Action::Fill, 2));
    data = ring(setting, setting.inputs());
    EXPECT_EQ(run_on_gpu(check, data), 0U);
  });
}

}  // namespace
}  // namespace rf::bench
