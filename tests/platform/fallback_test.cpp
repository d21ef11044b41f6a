// What a user gets from any build on a machine without a GPU, through the real runtime.
#include <gmock/gmock.h>
#include <ringfence/ringfence.h>

#include <cstdlib>

#include "platform/gpu.hpp"

namespace rf::gpu {
namespace {

class Fallback : public ::testing::Test {
 protected:
  void SetUp() override {
    if (device_count() > 0) GTEST_SKIP() << "this machine has a GPU";
    ::setenv("RINGFENCE_SOCKET_IFNAME", "lo", 1);
  }
  void TearDown() override { ::unsetenv("RINGFENCE_BACKEND"); }

  static rfResult_t create(const char* backend, rfComm_t* comm) {
    ::setenv("RINGFENCE_BACKEND", backend, 1);
    rfUniqueId id{};
    const rfResult_t result = rfGetUniqueId(&id);
    return result == rfSuccess ? rfCommInitRank(comm, 1, id, 0) : result;
  }
};

TEST_F(Fallback, RanksRunOnTheCpu) {
  rfComm_t comm = nullptr;
  ASSERT_EQ(create("auto", &comm), rfSuccess) << rfGetLastError(nullptr);
  rfCommInfo_t info{};
  info.size = sizeof info;
  EXPECT_EQ(rfCommGetInfo(comm, &info), rfSuccess);
  EXPECT_EQ(info.backend, rfBackendHost);
  const float sent = 3;
  float received = 0;
  EXPECT_EQ(rfAllReduce(&sent, &received, 1, rfFloat32, rfSum, comm, nullptr), rfSuccess);
  EXPECT_EQ(received, sent);
  EXPECT_EQ(rfCommDestroy(comm), rfSuccess);
}

TEST_F(Fallback, AskingForAGpuSaysWhyThereIsNone) {
  rfComm_t comm = nullptr;
  EXPECT_EQ(create("gpu", &comm), rfUnsupported);
  EXPECT_THAT(rfGetLastError(nullptr), ::testing::HasSubstr(why_no_device()));
}

}  // namespace
}  // namespace rf::gpu
