#include "base/shared_memory.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>

#include "base/thrown.hpp"

namespace rf::test {
namespace {

const auto kPage = static_cast<size_t>(::sysconf(_SC_PAGESIZE));

TEST(SharedMemory, StartsZeroedAndAMappingOutlivesItsOwner) {
  SharedMemory peer;
  {
    const SharedMemory owner = SharedMemory::create(2 * kPage);
    EXPECT_EQ(
        static_cast<size_t>(std::count(owner.data(), owner.data() + owner.size(), std::byte{})),
        2 * kPage);
    peer = SharedMemory::map(owner.fd(), kPage, kPage, true);
    peer.data()[1] = std::byte{7};
    EXPECT_EQ(owner.data()[kPage + 1], std::byte{7});
  }
  EXPECT_EQ(peer.data()[1], std::byte{7});
}

TEST(SharedMemory, NoHolderCanResizeIt) {
  const SharedMemory memory = SharedMemory::create(kPage);
  EXPECT_NE(::ftruncate(memory.fd().get(), 0), 0);
  EXPECT_NE(::ftruncate(memory.fd().get(), static_cast<off_t>(2 * kPage)), 0);
}

TEST(SharedMemory, ARangePastTheEndIsRefused) {
  const SharedMemory memory = SharedMemory::create(2 * kPage);
  const std::vector<std::pair<size_t, size_t>> ranges{
      {0, (2 * kPage) + 1}, {kPage, kPage + 1}, {3 * kPage, 1}, {kPage, SIZE_MAX - kPage + 2}};
  for (const auto& range : ranges) {
    EXPECT_TRUE(throws(rfRemoteError, "too few",
                       [&] { SharedMemory::map(memory.fd(), range.first, range.second, false); }));
  }
}

TEST(SharedMemory, MemoryThatAPeerCouldShrinkIsRefused) {
  const Fd unsealed(::memfd_create("test", MFD_CLOEXEC));
  ASSERT_EQ(::ftruncate(unsealed.get(), static_cast<off_t>(kPage)), 0);
  EXPECT_TRUE(
      throws(rfRemoteError, "isn't sealed", [&] { SharedMemory::map(unsealed, 0, kPage, true); }));
}

TEST(SharedMemory, ItsDescriptorAndMappingGoWithIt) {
  int fd = -1;
  void* address = nullptr;
  {
    const SharedMemory memory = SharedMemory::create(kPage);
    fd = memory.fd().get();
    address = memory.data();
    EXPECT_EQ(::fcntl(fd, F_GETFD), FD_CLOEXEC);
  }
  EXPECT_NE(::msync(address, kPage, MS_ASYNC), 0);
  EXPECT_EQ(::fcntl(fd, F_GETFD), -1);
}

}  // namespace
}  // namespace rf::test
