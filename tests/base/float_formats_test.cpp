#include "base/float_formats.hpp"

#include <gtest/gtest.h>

#include <bit>

#include "base/float_reference.hpp"

namespace rf::test {
namespace {

void check_format(float (*widen)(uint32_t), uint32_t (*narrow)(float),
                  const ReferenceFloat& reference) {
  for (uint32_t bits = 0; bits < reference.patterns(); ++bits) {
    const float wanted = reference.decode(bits);
    if (std::isnan(wanted)) {
      ASSERT_TRUE(std::isnan(widen(bits))) << bits;
    } else {
      ASSERT_EQ(std::bit_cast<uint32_t>(widen(bits)), std::bit_cast<uint32_t>(wanted)) << bits;
    }
  }
  for (const float value : reference.rounding_cases()) {
    ASSERT_EQ(narrow(value), reference.encode(value)) << value;
  }
  // A prime stride visits every exponent of fp32, and NaNs with many payloads.
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 65521) {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(bits));
    ASSERT_EQ(narrow(value), reference.encode(value)) << value;
  }
}

template <class Format>
void check_format(const ReferenceFloat& reference) {
  check_format([](uint32_t bits) { return Format::widen(bits); },
               [](float value) { return Format::narrow(value); }, reference);
}

TEST(FloatFormats, Float16MatchesItsDefinition) { check_format<Float16>({5, 10, true}); }
TEST(FloatFormats, Bfloat16MatchesItsDefinition) { check_format<Bfloat16>({8, 7, true}); }
TEST(FloatFormats, E4M3MatchesItsDefinition) { check_format<Float8E4M3>({4, 3, false}); }
TEST(FloatFormats, E5M2MatchesItsDefinition) { check_format<Float8E5M2>({5, 2, true}); }
TEST(FloatFormats, TheFnuzFormatsMatchTheirDefinitions) {
  check_format<Float8E4M3Fnuz>({4, 3, false, true});
  check_format<Float8E5M2Fnuz>({5, 2, false, true});
}

TEST(FloatFormats, LimitsAreThePublishedOnes) {
  EXPECT_EQ(Float16::widen(Float16::kLargest), 65504.0F);
  EXPECT_EQ(Float16::widen(1), 0x1p-24F);
  EXPECT_EQ(Bfloat16::widen(Bfloat16::kLargest), 0x1.fep127F);
  EXPECT_EQ(Float8E4M3::widen(Float8E4M3::kLargest), 448.0F);
  EXPECT_EQ(Float8E4M3::widen(1), 0x1p-9F);
  EXPECT_EQ(Float8E5M2::widen(Float8E5M2::kLargest), 57344.0F);
  EXPECT_EQ(Float8E5M2::widen(1), 0x1p-16F);
  EXPECT_EQ(Float8E4M3Fnuz::widen(0x7f), 240.0F);
  EXPECT_EQ(Float8E4M3Fnuz::widen(1), 0x1p-10F);
  EXPECT_EQ(Float8E5M2Fnuz::widen(0x7f), 57344.0F);
  EXPECT_EQ(Float8E5M2Fnuz::widen(1), 0x1p-17F);
}

TEST(FloatFormats, OnlyFloat8ClampsOnOverflow) {
  EXPECT_EQ(Float16::narrow(65520.0F), 0x7c00U);
  EXPECT_EQ(Float8E4M3::narrow(-1e9F), 0xfeU);
  EXPECT_EQ(Float8E4M3::narrow(-INFINITY), 0x7fU);
  EXPECT_EQ(Float8E5M2::narrow(1e9F), 0x7bU);
  EXPECT_EQ(Float8E5M2::narrow(-INFINITY), 0xfcU);
}

}  // namespace
}  // namespace rf::test
