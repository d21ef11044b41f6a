#include "executor/cpu/loops.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cfenv>
#include <cstring>
#include <deque>
#include <numeric>
#include <system_error>

#include "base/text.hpp"
#include "loops/reference.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace rf::test {
namespace {

using cpu::Simd;
using cpu::Source;
using cpu::Target;
using Bytes = std::vector<std::byte>;

constexpr std::array kOps{Op::Sum, Op::Prod, Op::Max, Op::Min, Op::Avg, Op::PreMulSum};
constexpr std::array kNarrowFloats{rfFloat16,    rfBfloat16,       rfFloat8e4m3,
                                   rfFloat8e5m2, rfFloat8e4m3fnuz, rfFloat8e5m2fnuz};

std::vector<Reduction> every_type_and_operator(uint32_t ranks) {
  std::vector<Reduction> all;
  for (int type = 0; type < kDataTypes; ++type) {
    for (const Op op : kOps) all.push_back({static_cast<rfDataType_t>(type), op, ranks});
  }
  return all;
}

/// Memory between two pages that fault.
class Fenced {
 public:
  explicit Fenced(size_t bytes) : bytes_(round_up(bytes, page_)) {
    void* all =
        ::mmap(nullptr, bytes_ + (2 * page_), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    begin_ = static_cast<std::byte*>(all) + page_;
    if (all == MAP_FAILED || ::mprotect(begin_, bytes_, PROT_READ | PROT_WRITE) != 0) {
      throw std::system_error(errno, std::generic_category());
    }
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { ::munmap(begin_ - page_, bytes_ + (2 * page_)); }

  [[nodiscard]] std::byte* place(size_t bytes, bool at_end) const {
    return at_end ? begin_ + bytes_ - bytes : begin_;
  }

 private:
  size_t page_ = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  size_t bytes_;
  std::byte* begin_ = nullptr;
};

struct Shape {
  size_t count;
  size_t sources = 3;
  size_t targets = 2;
  bool mixed_forms = false;
  bool finish = true;
  bool at_end = true;
  bool in_place = false;
};

class Loops : public testing::TestWithParam<Simd> {
 protected:
  void SetUp() override {
    if (GetParam() > cpu::best_simd()) GTEST_SKIP() << "this CPU has no " << name(GetParam());
  }

  /// Compares every target with the reference. Only the call itself runs under `odd_modes`.
  static testing::AssertionResult agrees(const Reduction& reduction,
                                         const std::vector<Source>& sources,
                                         const std::vector<Target>& targets, size_t count,
                                         bool finish, bool odd_modes = false) {
    std::vector<Bytes> wanted;
    wanted.reserve(targets.size());
    for (const Target& target : targets) {
      wanted.push_back(expected(reduction, sources, target.form, count, finish));
    }
    if (odd_modes) set_odd_modes(true);
    cpu::reduce(reduction, sources, targets, count * size_of(reduction.type), finish, GetParam());
    if (odd_modes && !set_odd_modes(false)) {
      return testing::AssertionFailure() << "the caller's floating-point modes were lost";
    }
    for (size_t t = 0; t < targets.size(); ++t) {
      const auto [want, got] = std::mismatch(wanted[t].begin(), wanted[t].end(), targets[t].data);
      if (want == wanted[t].end()) continue;
      return testing::AssertionFailure()
             << text("{} of {} x {} from {} sources: byte {} of target {} is {:#x}, not {:#x}",
                     name(reduction.op), count, name(reduction.type), sources.size(),
                     got - targets[t].data, t, static_cast<int>(*got), static_cast<int>(*want));
    }
    return testing::AssertionSuccess();
  }

  testing::AssertionResult agrees_on_random(Reduction reduction, const Shape& shape,
                                            bool odd_modes = false) {
    while (pool_.size() < shape.sources + shape.targets) pool_.emplace_back(16384);
    const auto form = [&] { return static_cast<Form>(shape.mixed_forms ? random() % 3 : 0); };
    auto memory = pool_.begin();
    std::vector<Source> sources;
    std::vector<Target> targets;
    const size_t own = random() % shape.sources;
    for (size_t s = 0; s < shape.sources; ++s) {
      const Form is = s == own ? Form::Raw : form();
      const size_t size = width(reduction.type, is);
      std::byte* data = memory++->place(shape.count * size, shape.at_end);
      for (size_t i = 0; i < shape.count; ++i) {
        const uint64_t bits = element(size, i);
        std::memcpy(data + (i * size), &bits, size);
      }
      sources.push_back({data, is, s == own});
      if (shape.in_place) targets.push_back({data, is});
    }
    for (size_t t = 0; t < shape.targets; ++t) {
      const Form is = form();
      targets.push_back(
          {memory++->place(shape.count * width(reduction.type, is), shape.at_end), is});
    }
    reduction.scalar = element(size_of(reduction.type), 0);
    return agrees(reduction, sources, targets, shape.count, shape.finish, odd_modes);
  }

  uint64_t random() {
    state_ = (state_ * 6364136223846793005U) + 1442695040888963407U;
    return state_ ^ state_ >> 32;
  }

 private:
  /// Sources agree on the kind of value at each index, so that they round, cancel and overflow.
  uint64_t element(size_t size, size_t index) {
    const uint64_t sign = uint64_t{1} << ((8 * size) - 1);
    const uint64_t bits = random() & (sign | (sign - 1));
    const uint64_t low = bits & (sign | ((sign >> (size == 8 ? 10 : 5)) - 1));
    const uint64_t infinity =
        std::array<uint64_t, 4>{0x7c, bits % 2 == 0 ? 0x7c00U : 0x7f80U, 0x7f800000,
                                0x7ff0000000000000}[std::countr_zero(size)];
    switch (index % 7) {
      case 0:
      case 1:
        return low | sign >> 1;  // a little above one
      case 2:
        return low & (sign | (sign - 1) >> (size == 1 ? 0 : 9));  // subnormal
      case 3:
        return (infinity - 1 - (bits >> 1 & 1)) | (index % 2 == 0 ? 0 : sign);  // the largest
      case 4:
        return std::array<uint64_t, 4>{0, 0, infinity, infinity + 1}[random() % 4] | (bits & sign);
      default:
        return bits;
    }
  }

  /// Returns whether the odd modes were set before.
  static bool set_odd_modes(bool odd) {
#ifdef __x86_64__
    constexpr unsigned kOdd = 0xc040;  // upward, flush to zero, subnormals are zero; all trap
    const bool was = (_mm_getcsr() & 0xffc0) == kOdd;
    _mm_setcsr(odd ? kOdd : 0x1f80);
#else
    const bool was = std::fegetround() == FE_UPWARD;
    std::fesetround(odd ? FE_UPWARD : FE_TONEAREST);
#endif
    return was;
  }

  std::deque<Fenced> pool_;
  uint64_t state_ = 1;
};

template <class T>
std::byte* bytes_of(std::vector<T>& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

TEST_P(Loops, EveryTypeAndOperatorMatchesTheReference) {
  for (const uint32_t ranks : {1U, 2U, 3U, 8U}) {
    for (const Reduction& reduction : every_type_and_operator(ranks)) {
      ASSERT_TRUE(agrees_on_random(reduction, {.count = 499, .sources = ranks}));
    }
  }
}

TEST_P(Loops, PartialAndWideRangesMix) {
  for (int round = 0; round < 6; ++round) {
    for (const Reduction& reduction : every_type_and_operator(round < 4 ? 5 : 65535)) {
      ASSERT_TRUE(agrees_on_random(reduction,
                                   {.count = 245, .mixed_forms = true, .finish = round % 2 == 0}));
    }
  }
}

TEST_P(Loops, RangesThatTouchAGuardPageAreRightAtEveryLength) {
  for (const Reduction& reduction : every_type_and_operator(2)) {
    if (reduction.op != Op::Sum && reduction.op != Op::Avg) continue;
    for (size_t count = 0; count <= 150 / size_of(reduction.type); ++count) {
      for (const bool at_end : {true, false}) {
        ASSERT_TRUE(agrees_on_random(reduction, {.count = count,
                                                 .sources = 2,
                                                 .targets = 1,
                                                 .mixed_forms = reduction.op == Op::Avg,
                                                 .at_end = at_end}));
      }
    }
  }
}

TEST_P(Loops, TargetsMayBeTheSources) {
  for (const Reduction& reduction : every_type_and_operator(3)) {
    ASSERT_TRUE(agrees_on_random(reduction, {.count = 245, .targets = 0, .in_place = true}));
  }
}

TEST_P(Loops, TakesSeventyTwoSourcesAndTargets) {
  for (const rfDataType_t type : {rfInt32, rfFloat32, rfBfloat16}) {
    for (const Op op : {Op::Sum, Op::Avg}) {
      ASSERT_TRUE(agrees_on_random({type, op, 72}, {.count = 39, .sources = 72, .targets = 72}));
    }
  }
}

TEST_P(Loops, TheCallersFloatingPointModesChangeNothingAndAreKept) {
  for (const Reduction& reduction : every_type_and_operator(3)) {
    ASSERT_TRUE(agrees_on_random(reduction, {.count = 245, .mixed_forms = true}, true));
  }
}

TEST_P(Loops, EveryNarrowValueWidensAndComesBack) {
  for (const rfDataType_t type : kNarrowFloats) {
    std::vector<uint16_t> all(65536);
    std::iota(all.begin(), all.end(), 0);
    const size_t count = size_of(type) == 1 ? 512 : all.size();  // low bytes cover fp8
    Bytes same(count * size_of(type));
    std::vector<float> wide(count);
    ASSERT_TRUE(agrees({type}, {{bytes_of(all), Form::Raw, false}},
                       {{same.data(), Form::Raw}, {bytes_of(wide), Form::Wide}}, count, true));
  }
}

TEST_P(Loops, EveryTieAndItsNeighboursRoundToNearestEven) {
  for (const rfDataType_t type : kNarrowFloats) {
    std::vector<float> cases = narrow_float(type)->rounding_cases();
    Bytes out(cases.size() * size_of(type));
    ASSERT_TRUE(agrees({type}, {{bytes_of(cases), Form::Wide, false}}, {{out.data(), Form::Raw}},
                       cases.size(), true));
  }
}

TEST_P(Loops, EveryPairOfOneByteValuesIsRight) {
  constexpr size_t kPairs = 65536;
  Bytes a(kPairs);
  Bytes b(kPairs);
  Bytes out(kPairs);
  for (size_t i = 0; i < kPairs; ++i) {
    a[i] = static_cast<std::byte>(i);
    b[i] = static_cast<std::byte>(i >> 8);
  }
  for (Reduction reduction : every_type_and_operator(3)) {
    if (size_of(reduction.type) != 1) continue;
    reduction.scalar = 0xbb;
    ASSERT_TRUE(agrees(reduction, {{a.data(), Form::Raw, true}, {b.data(), Form::Raw, false}},
                       {{out.data(), Form::Raw}}, kPairs, true));
  }
}

TEST_P(Loops, NarrowSumsRoundOnceAndAveragesStayFinite) {
  const auto reduced = [](const Reduction& reduction, uint16_t first, uint16_t others) {
    std::vector<uint16_t> a(67, first);
    std::vector<uint16_t> b(a.size(), others);
    std::vector<Source> sources(reduction.ranks, {bytes_of(b), Form::Raw, false});
    sources[0].data = bytes_of(a);
    cpu::reduce(reduction, sources, std::array{Target{bytes_of(a), Form::Raw}}, 2 * a.size(), true,
                GetParam());
    return a;
  };
  // 256 and seven 1s make 264.
  EXPECT_EQ(reduced({rfBfloat16, Op::Sum, 8}, 0x4380, 0x3f80), std::vector<uint16_t>(67, 0x4384));
  for (uint32_t ranks = 1; ranks <= 64; ++ranks) {
    EXPECT_EQ(reduced({rfFloat16, Op::Avg, ranks}, 0x7bff, 0x7bff),
              std::vector<uint16_t>(67, 0x7bff));
    EXPECT_EQ(reduced({rfBfloat16, Op::Avg, ranks}, 0xff7f, 0xff7f),
              std::vector<uint16_t>(67, 0xff7f));
  }
}

std::string level_name(const testing::TestParamInfo<Simd>& level) {
  return std::array{"Portable", "Avx2", "Avx512"}[level.index];
}
INSTANTIATE_TEST_SUITE_P(Simd, Loops, testing::Values(Simd::Portable, Simd::Avx2, Simd::Avx512),
                         level_name);

TEST(Spread, CopiesToEveryTargetButTheSource) {
  for (const size_t bytes : {0U, 1U, 17U, 16384U, 40001U}) {
    const Fenced from(bytes + 1);
    const Fenced first(bytes + 1);
    const Fenced second(bytes + 1);
    std::byte* source = from.place(bytes, true);
    for (size_t i = 0; i < bytes; ++i) source[i] = static_cast<std::byte>(1 + (i % 251));
    const Bytes wanted(source, source + bytes);
    const std::array targets{Target{first.place(bytes, true), Form::Raw}, Target{source, Form::Raw},
                             Target{second.place(bytes, false), Form::Raw}};
    cpu::spread(source, targets, bytes);
    for (const Target& target : targets) {
      EXPECT_TRUE(std::equal(wanted.begin(), wanted.end(), target.data)) << bytes;
    }
    EXPECT_EQ(targets[2].data[bytes], std::byte{0});
  }
}

}  // namespace
}  // namespace rf::test
