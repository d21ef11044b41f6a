#include "base/wire.hpp"

#include <gtest/gtest.h>

#include <numeric>

#include "base/thrown.hpp"

namespace rf::test {
namespace {

struct Padded {
  char a;
  int b;
};
static_assert(!Plain<Padded> && !Plain<bool> && !Plain<int*>);

Bytes sample_message() {
  return Writer()
      .put(int16_t{-2})
      .put_list(std::string("a\0b", 3))
      .put_list(std::vector<uint64_t>{})
      .put_list(std::vector{1.5, -0.25})
      .take();
}

TEST(Wire, WhatIsWrittenIsReadBack) {
  const Bytes message = sample_message();
  Reader reader(message);
  EXPECT_EQ(reader.get<int16_t>(), -2);
  EXPECT_EQ(reader.get_list<std::string>(), std::string("a\0b", 3));
  EXPECT_TRUE(reader.get_list<std::vector<uint64_t>>().empty());
  EXPECT_FALSE(reader.done());
  EXPECT_EQ(reader.get_list<std::vector<double>>(), (std::vector{1.5, -0.25}));
  EXPECT_TRUE(reader.done());
}

TEST(Wire, AMessageCutAnywhereIsRefused) {
  const Bytes whole = sample_message();
  for (auto end = whole.begin(); end != whole.end(); ++end) {
    const Bytes cut(whole.begin(), end);
    EXPECT_TRUE(throws(rfRemoteError, "cut short", [&] {
      Reader reader(cut);
      reader.get<int16_t>();
      reader.get_list<std::string>();
      reader.get_list<std::vector<uint64_t>>();
      reader.get_list<std::vector<double>>();
    })) << cut.size();
  }
}

TEST(Wire, AHugeCountIsRefusedBeforeAnythingIsAllocated) {
  const Bytes message = Writer().put(UINT32_MAX).put(uint64_t{0}).take();
  EXPECT_TRUE(throws(rfRemoteError, "cut short",
                     [&] { Reader(message).get_list<std::vector<uint64_t>>(); }));
}

TEST(Text, RankListsReadAsProse) {
  EXPECT_EQ(rank_list({}), "no rank");
  EXPECT_EQ(rank_list(std::vector{3}), "rank 3");
  EXPECT_EQ(rank_list(std::vector{1, 2, 5}), "ranks 1, 2 and 5");
  std::vector<int> many(100);
  std::iota(many.begin(), many.end(), 0);
  EXPECT_TRUE(rank_list(many).ends_with("14, 15 and 84 more"));
}

}  // namespace
}  // namespace rf::test
