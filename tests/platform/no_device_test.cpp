#include <gmock/gmock.h>

#include "base/error.hpp"
#include "platform/gpu.hpp"

namespace rf::gpu {
namespace {

TEST(WithoutAGpu, WhatNeedsOneSaysWhyThereIsNone) {
  if (device_count() > 0) GTEST_SKIP() << "this machine has a GPU";
  EXPECT_THAT(why_no_device(), ::testing::HasSubstr("; "));  // the remedy follows
  using Call = void (*)();
  for (const Call call : {+[] { allocate(8); }, +[] { set_device(0); }, +[] { device_info(0); },
                          +[] { make_stream(); }, +[] { const DeviceScope scope(0); }}) {
    try {
      call();
      ADD_FAILURE() << "no error";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), rfUnsupported);
      EXPECT_THAT(error.what(), ::testing::HasSubstr(why_no_device()));
    }
  }
  EXPECT_EQ(find_device({}), std::nullopt);
}

TEST(WithoutAGpu, AHostRanksScopesStartNoRuntime) {
  if (runtime_started()) GTEST_SKIP() << "an earlier test in this process started it";
  const DeviceScope scope(kHost);
  const CaptureRelaxed relaxed;
  EXPECT_FALSE(profiler_attached());
  EXPECT_FALSE(runtime_started());
}

}  // namespace
}  // namespace rf::gpu
