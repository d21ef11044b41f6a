// Host buffers against the real kernel, through both ways of asking it.
#include <sys/wait.h>

#include <array>
#include <cstdint>
#include <vector>

#include "base/fd.hpp"
#include "platform/gpu.hpp"
#include "tracker/host_check.hpp"
#include "tracker/support.hpp"
#include "tracker/tracker.hpp"

namespace rf::test {
namespace {

using ::testing::HasSubstr;

class HostMemory : public ::testing::TestWithParam<AddressSpace::Method> {
 protected:
  void SetUp() override {
    if (GetParam() == AddressSpace::Method::Best && !space_.has_queries()) {
      GTEST_SKIP() << "this kernel lacks PROCMAP_QUERY";
    }
  }
  std::string verdict(const void* pointer, size_t bytes, Use use = Use::Write) const {
    const Demand demand{"recvbuff", reinterpret_cast<uintptr_t>(pointer), bytes, use};
    return refusal([&] { return check_host_memory(demand, space_); });
  }

 private:
  AddressSpace space_{GetParam()};
};

TEST_P(HostMemory, HeapStackAndStaticMemoryAreAccepted) {
  static std::array<char, 100> fixed{};
  std::array<char, 100> stack{};
  std::vector<char> heap(100'000);
  EXPECT_EQ(verdict(fixed.data(), fixed.size()), "accepted");
  EXPECT_EQ(verdict(stack.data(), stack.size()), "accepted");
  EXPECT_EQ(verdict(heap.data(), heap.size()), "accepted");
}

TEST_P(HostMemory, OneByteIntoAHoleOrAGuardPageIsRefused) {
  for (const char* layout : {"w w", "wnw"}) {
    for (size_t bytes = 1; bytes <= 17; ++bytes) {
      const Pages pages(layout);  // anew, since a sanitizer's allocator may move into the hole
      const std::byte* tail = pages.data() + kPage - bytes;
      const std::string refusal = verdict(tail, bytes + 1);
      EXPECT_EQ(refusal,
                text("recvbuff needs {} bytes, but its mapping ends after {}", bytes + 1, bytes));
      EXPECT_EQ(verdict(tail, bytes), "accepted");
    }
    const Pages pages(layout);
    EXPECT_THAT(verdict(pages.data(), 3 * kPage), HasSubstr(text("ends after {}", kPage)));
  }
}

TEST_P(HostMemory, UnmappedAndProtectedMemoryIsRefused) {
  const Pages pages("w n");
  EXPECT_THAT(verdict(pages.data() + kPage, 8, Use::Read), HasSubstr("is unmapped: it was freed"));
  EXPECT_THAT(verdict(pages.data() + 2 * kPage, 8, Use::Read), HasSubstr("is protected"));
}

TEST_P(HostMemory, ABufferMaySpanAdjacentMappings) {
  const Pages pages("wswsw");
  EXPECT_EQ(verdict(pages.data() + 1, 5 * kPage - 1), "accepted");
  EXPECT_THAT(verdict(pages.data() + 1, 5 * kPage), HasSubstr(text("after {}", 5 * kPage - 1)));
}

TEST_P(HostMemory, ReadOnlyMemoryCanOnlyBeSent) {
  const Pages pages("wrw");
  EXPECT_EQ(verdict(pages.data(), 3 * kPage, Use::Read), "accepted");
  EXPECT_THAT(verdict(pages.data() + kPage, 4), HasSubstr("recvbuff is read-only"));
  EXPECT_THAT(verdict(pages.data(), 3 * kPage), HasSubstr(text("read-only after {}", kPage)));
  EXPECT_THAT(verdict("a literal", 4), HasSubstr("read-only"));
}

TEST_P(HostMemory, AChangeBetweenCallsIsSeen) {
  const Pages pages("ww");
  EXPECT_EQ(verdict(pages.data(), 2 * kPage), "accepted");
  ASSERT_EQ(::mprotect(pages.data() + kPage, kPage, PROT_NONE), 0);
  EXPECT_THAT(verdict(pages.data(), 2 * kPage), HasSubstr("ends after"));
}

TEST_P(HostMemory, ALargeBufferIsCheckedWithoutTouchingIt) {
  constexpr size_t kBytes = (size_t{1} << 32) + 65536;
  const Pages pages("r", kBytes);
  EXPECT_EQ(verdict(pages.data(), kBytes, Use::Read), "accepted");
  EXPECT_THAT(verdict(pages.data(), kBytes + 1, Use::Read), HasSubstr(text("after {}", kBytes)));
  unsigned char resident = 1;
  ASSERT_EQ(::mincore(pages.data() + kBytes - kPage, kPage, &resident), 0);
  EXPECT_EQ(resident & 1, 0);
}

TEST_P(HostMemory, PagesPastTheEndOfAMappedFileAreRefused) {
  const Pages pages("ww");
  if (probe_pages(reinterpret_cast<uintptr_t>(pages.data()), 1, false) != Probe::Usable) {
    GTEST_SKIP() << "this kernel lacks MADV_POPULATE_READ";
  }
  const Fd file(::memfd_create("short", MFD_CLOEXEC));
  ASSERT_EQ(::ftruncate(file.get(), static_cast<off_t>(kPage)), 0);
  ASSERT_EQ(::mmap(pages.data(), 2 * kPage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                   file.get(), 0),
            pages.data());
  EXPECT_EQ(verdict(pages.data(), kPage), "accepted");
  EXPECT_THAT(verdict(pages.data(), kPage + 1), HasSubstr("the file mapped there ends"));
}

TEST_P(HostMemory, AForkedChildIsJudgedByItsOwnMappings) {
  const Pages pages("wn");
  const pid_t child = ::fork();
  if (child == 0) {
    ::mprotect(pages.data(), kPage, PROT_NONE);
    ::mprotect(pages.data() + kPage, kPage, PROT_READ | PROT_WRITE);
    const bool right =
        verdict(pages.data(), 8) != "accepted" && verdict(pages.data() + kPage, 8) == "accepted";
    ::_exit(right ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(verdict(pages.data(), 8), "accepted");
}

INSTANTIATE_TEST_SUITE_P(Tracker, HostMemory,
                         ::testing::Values(AddressSpace::Method::Best, AddressSpace::Method::Text),
                         [](const auto& row) {
                           return row.param == AddressSpace::Method::Best ? "Query" : "Text";
                         });

TEST(Tracker, NullMisalignedAndEndlessBuffersAreRefused) {
  const Tracker tracker(kHost);
  const Pages pages("w");
  const auto verdict = [&](const void* pointer, size_t bytes, size_t alignment) {
    return refusal([&] { return tracker.check("sendbuff", pointer, bytes, alignment, Use::Read); });
  };
  EXPECT_EQ(verdict(nullptr, 0, 4), "accepted");
  EXPECT_EQ(verdict(nullptr, 16, 4), "sendbuff needs 16 bytes, but it is null");
  EXPECT_EQ(verdict(pages.data() + 4, 16, 4), "accepted");
  EXPECT_THAT(verdict(pages.data() + 4, 16, 8), HasSubstr("not aligned to its 8-byte elements"));
  EXPECT_THAT(verdict(pages.data(), SIZE_MAX, 1), HasSubstr("check the count"));
  EXPECT_THAT(verdict(reinterpret_cast<void*>(UINTPTR_MAX - 7), 16, 1), HasSubstr("unmapped"));
}

TEST(Tracker, APartOfASpanStaysInsideIt) {
  const Pages pages("w");
  const CheckedSpan span = Tracker(kHost).check("recvbuff", pages.data(), 100, 1, Use::Write);
  EXPECT_EQ(span.part(40, 60).data(), pages.data() + 40);
  EXPECT_EQ(span.part(40, 60).size(), 60U);
  EXPECT_EQ(span.part(100, 0).size(), 0U);
  for (const auto& part : {std::pair<size_t, size_t>{40, 61}, {101, 0}, {1, SIZE_MAX}}) {
    EXPECT_THAT(refusal([&] { return span.part(part.first, part.second); }, rfInternalError),
                HasSubstr("outside"));
  }
}

TEST(Tracker, DescribesHostMappings) {
  const Pages pages("rr nw");
  const PointerInfo info = describe_pointer(pages.data() + kPage + 5);
  EXPECT_EQ(info.kind, rfMemoryPageable);
  EXPECT_EQ(info.device, kHost);
  EXPECT_EQ(info.base, pages.data());
  EXPECT_EQ(info.bytes, 2 * kPage);
  EXPECT_TRUE(info.readable);
  EXPECT_FALSE(info.writable);
  EXPECT_EQ(describe_pointer(pages.data() + 2 * kPage).kind, rfMemoryUnmapped);
  EXPECT_EQ(describe_pointer(pages.data() + 3 * kPage).kind, rfMemoryUnmapped);
  EXPECT_TRUE(describe_pointer(pages.data() + 4 * kPage).writable);
  EXPECT_EQ(describe_pointer(nullptr).kind, rfMemoryUnmapped);
}

TEST(Tracker, HostChecksDoNotStartTheGpuRuntime) {
  if (gpu::runtime_started()) GTEST_SKIP() << "an earlier test in this process started it";
  const Pages pages("n");
  EXPECT_NE(refusal([&] { return Tracker(kHost).check("x", pages.data(), 1, 1, Use::Read); }),
            "accepted");
  (void)describe_pointer(pages.data());
  EXPECT_FALSE(gpu::runtime_started());
}

TEST(Tracker, ReadsTheLinesOfProcMaps) {
  const Mapping card = parse_mapping("7f00-8f00 rw-s 1000 00:05 512     /dev/dri/renderD128");
  EXPECT_EQ(card.start, 0x7f00U);
  EXPECT_EQ(card.end, 0x8f00U);
  EXPECT_TRUE(card.readable && card.writable);
  EXPECT_EQ(card.backing, Mapping::Backing::GpuDriver);
  EXPECT_EQ(parse_mapping("1-2 r--p 0 08:01 77 /a b /dev/kfd").backing, Mapping::Backing::File);
  EXPECT_EQ(parse_mapping("1-2 ---p 0 00:00 0").backing, Mapping::Backing::Anonymous);
  for (const char* junk : {"", " ", "1", "1-", "1-2", "1-2 r", "1-x rw-p 0 0:0 0"}) {
    EXPECT_EQ(parse_mapping(junk).end, 0U) << junk;
  }
}

}  // namespace
}  // namespace rf::test
