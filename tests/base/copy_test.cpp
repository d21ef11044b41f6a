#include "base/copy.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace rf::test {
namespace {

TEST(Copy, WritesExactlyItsBytesAtEveryDistance) {
  constexpr size_t kPages = 16384;
  std::vector<std::byte> fresh(2 * kPages);
  for (size_t i = 0; i < kPages; ++i) fresh[i] = static_cast<std::byte>(1 + (i % 251));
  for (const size_t bytes : {0U, 2047U, 2048U, 2049U, 8191U}) {
    for (size_t to = kPages; to < kPages + 34; ++to) {
      std::vector<std::byte> wanted = fresh;
      std::copy_n(fresh.data(), bytes, &wanted[to]);
      std::vector<std::byte> memory = fresh;
      copy_bytes(&memory[to], memory.data(), bytes);
      ASSERT_TRUE(memory == wanted) << bytes << " bytes to " << to;
    }
  }
}

TEST(Copy, IsSlowOnlyJustAheadOfItsSource) {
  for (const uintptr_t to : {0x5001U, 0x5010U, 0x101fU})
    EXPECT_TRUE(copies_slowly(to, 0x3000, 4096));
  for (const uintptr_t to : {0x5000U, 0x5020U, 0x4fffU})
    EXPECT_FALSE(copies_slowly(to, 0x3000, 4096));
}

}  // namespace
}  // namespace rf::test
