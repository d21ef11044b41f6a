// The tracker's decisions on GPU memory, from answers that a driver could give.
#include "tracker/verdict.hpp"

#include <array>

#include "tracker/support.hpp"

namespace rf::test {
namespace {

using gpu::Access;
using gpu::Origin;
using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr uintptr_t kStart = 0x10000;

gpu::PointerFacts piece(uintptr_t base, size_t bytes, Origin origin = Origin::Plain,
                        Access access = Access::ReadWrite, int owner = 2) {
  return {.kind = rfMemoryDevice,
          .owner = owner,
          .base = base,
          .bytes = bytes,
          .access = access,
          .origin = origin};
}

/// For GPU 2, of a buffer of `bytes` at kStart whose first `done` bytes are good.
std::string on_gpu(size_t bytes, size_t done, const gpu::PointerFacts& facts,
                   Use use = Use::Write) {
  return refusal([&] { return judge_piece({"recvbuff", kStart, bytes, use}, done, facts, 2); });
}

TEST(Verdict, ABufferMustEndInsideItsAllocation) {
  EXPECT_EQ(on_gpu(4194304, 0, piece(kStart, 4194304)), "accepted");
  EXPECT_EQ(on_gpu(4194308, 0, piece(kStart, 4194304)),
            "recvbuff needs 4194308 bytes, but its allocation ends after 4194304");
  EXPECT_THAT(on_gpu(100, 0, piece(kStart - 60, 100, Origin::Pool)), HasSubstr("ends after 40"));
  EXPECT_THAT(on_gpu(8, 0, piece(kStart - 100, 100)), HasSubstr("freed"));
}

TEST(Verdict, VirtualMemoryRunsOnUntilAHole) {
  const Demand demand{"recvbuff", kStart, 250, Use::Write};
  EXPECT_EQ(judge_piece(demand, 0, piece(kStart - 10, 110, Origin::Virtual), 2), 100U);
  EXPECT_EQ(judge_piece(demand, 100, piece(kStart + 100, 200, Origin::Virtual), 2), 250U);
  EXPECT_THAT(on_gpu(250, 100, {}), HasSubstr("needs 250 bytes, but its mapping ends after 100"));
  EXPECT_THAT(on_gpu(250, 100, piece(kStart + 100, 200)), HasSubstr("ends after 100"));
}

TEST(Verdict, EachMappingHasItsOwnRights) {
  const auto second = [](Access access) {
    return piece(kStart + 100, 200, Origin::Virtual, access);
  };
  EXPECT_EQ(on_gpu(250, 100, second(Access::Read), Use::Read), "accepted");
  EXPECT_THAT(on_gpu(250, 100, second(Access::Read)), HasSubstr("read-only after 100"));
  EXPECT_THAT(on_gpu(250, 100, second(Access::None), Use::Read),
              AllOf(HasSubstr("after 100"), HasSubstr("no access"), HasSubstr("MemSetAccess")));
}

TEST(Verdict, AnotherGpusMemoryNeedsAccessAndTheRefusalNamesBoth) {
  EXPECT_EQ(on_gpu(8, 0, piece(kStart, 8, Origin::Plain, Access::ReadWrite, 5)), "accepted");
  for (const auto& [origin, remedy] : {std::pair{Origin::Plain, "DeviceEnablePeerAccess"},
                                       {Origin::Pool, "MemPoolSetAccess"},
                                       {Origin::Virtual, "MemSetAccess"}}) {
    EXPECT_THAT(on_gpu(8, 0, piece(kStart, 8, origin, Access::None, 5)),
                AllOf(HasSubstr("memory of GPU 5, which GPU 2 cannot reach"), HasSubstr(remedy)));
  }
}

TEST(Verdict, MemoryThatTheRuntimeDoesNotKnowIsPageableOrFreed) {
  const auto verdict = [](bool readable, Mapping::Backing backing) {
    const std::array mappings{Mapping{kStart, kStart + 4096, readable, readable, backing}};
    return refusal([&] { refuse_unknown({"sendbuff", kStart, 8, Use::Read}, mappings, 2); });
  };
  EXPECT_THAT(verdict(true, Mapping::Backing::Anonymous),
              HasSubstr("sendbuff is pageable host memory, which GPU 2 cannot reach; use "));
  EXPECT_THAT(verdict(false, Mapping::Backing::Anonymous), HasSubstr("freed"));
  EXPECT_THAT(verdict(true, Mapping::Backing::GpuDriver), HasSubstr("freed"));
}

}  // namespace
}  // namespace rf::test
