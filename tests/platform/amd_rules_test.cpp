// The answers here are those that the sources of HIP 5.7, 6.3 and 7 give.
#include "platform/amd_rules.hpp"

#include <gmock/gmock.h>

#include <vector>

#include "platform/targets.hpp"

namespace rf::gpu::amd {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr uintptr_t kBase = 0x7000'0000;
constexpr uintptr_t kInside = kBase + 16;

/// hipMalloc of 1000 bytes on GPU 1, cut from a larger block.
PointerReport allocated(int hip_major = 6) {
  PointerReport report;
  report.hip_major = hip_major;
  report.hip_succeeded = true;
  report.hip_type = hip_major == 5 ? 1 : 2;
  report.owner = 1;
  report.hip_base = report.hsa_base = kBase;
  report.hip_bytes = 1000;
  report.id = 77;
  report.hsa_type = HsaType::Allocated;
  report.hsa_bytes = 4096;
  return report;
}

DeviceInfo card(const char* arch, bool has_code) {
  DeviceInfo info;
  info.name = "Card";
  info.arch = arch;
  info.has_code = has_code;
  return info;
}

TEST(AmdPointers, TheSameNumberMeansAnotherKindInHip5And6) {
  const auto kind = [](int hip_major, int type) {
    PointerReport report = allocated(hip_major);
    report.hip_type = type;
    return kind_of(report);
  };
  EXPECT_EQ(kind(5, 0), rfMemoryPinned);
  EXPECT_EQ(kind(5, 1), rfMemoryDevice);
  EXPECT_EQ(kind(5, 2), rfMemoryUnmapped);  // an array
  for (const int major : {6, 7}) {
    EXPECT_EQ(kind(major, 0), rfMemoryUnmapped);
    EXPECT_EQ(kind(major, 1), rfMemoryPinned);
    EXPECT_EQ(kind(major, 2), rfMemoryDevice);
  }
}

TEST(AmdPointers, Hip5FailsOnAnUnknownPointerAndLeavesTheTypeOfPinnedMemory) {
  PointerReport report = allocated(5);
  report.hip_succeeded = false;
  report.hip_type = 0;
  EXPECT_EQ(interpret(report, kInside, 1).kind, rfMemoryUnmapped);
}

TEST(AmdPointers, ManagedMemoryIsKnownByItsFlag) {
  for (const auto& [major, type] : {std::pair{5, 0}, {6, 3}}) {
    PointerReport report = allocated(major);
    report.hip_type = type;
    report.managed = true;
    report.hsa_type = HsaType::Reserved;
    EXPECT_EQ(interpret(report, kInside, 0).kind, rfMemoryManaged);
    EXPECT_EQ(interpret(report, kInside, 0).access, Access::ReadWrite);
  }
}

TEST(AmdPointers, DeviceMemoryHasTheSizeThatWasAskedFor) {
  const PointerFacts facts = interpret(allocated(), kInside, 1);
  EXPECT_EQ(facts.base, kBase);
  EXPECT_EQ(facts.bytes, 1000U);
  EXPECT_EQ(facts.id, 77U);
  EXPECT_EQ(facts.access, Access::ReadWrite);
  EXPECT_TRUE(facts.exportable);
}

TEST(AmdPointers, APeerHasAccessOnlyIfHsaListsIt) {
  PointerReport report = allocated();
  EXPECT_EQ(interpret(report, kInside, 0).access, Access::None);
  report.viewer_listed = true;
  EXPECT_EQ(interpret(report, kInside, 0).access, Access::ReadWrite);
}

TEST(AmdPointers, ImportedMemoryIsNotExportedAgain) {
  PointerReport report = allocated();
  report.hsa_type = HsaType::Ipc;
  EXPECT_FALSE(interpret(report, kInside, 1).exportable);
}

TEST(AmdPointers, HipsArenaProvesNeitherExtentNorOwner) {
  PointerReport report = allocated();
  report.owner = 0;
  report.hip_base = 0;
  report.hip_bytes = SIZE_MAX;
  const PointerFacts facts = interpret(report, kInside, 0);
  EXPECT_EQ(facts.bytes, 4096U);
  EXPECT_EQ(facts.access, Access::None);
  EXPECT_FALSE(facts.exportable);
  report.hsa_type = HsaType::Reserved;
  EXPECT_EQ(interpret(report, kInside, 0).kind, rfMemoryUnmapped);
}

TEST(AmdPointers, AMappingHasTheRightsThatItWasGranted) {
  for (const HsaType type : {HsaType::Unknown, HsaType::Virtual}) {
    for (const Access access : {Access::None, Access::Read, Access::ReadWrite}) {
      PointerReport report = allocated();
      report.hsa_type = type;
      report.hsa_base = kInside;
      report.granted = access;
      const PointerFacts facts = interpret(report, kInside, 1);
      EXPECT_EQ(facts.access, access);
      EXPECT_EQ(facts.origin, Origin::Virtual);
      EXPECT_EQ(facts.base, kBase);
      EXPECT_FALSE(facts.exportable);
    }
  }
}

TEST(AmdPointers, PinnedMemoryMayHaveAnotherAddressOnTheGpu) {
  PointerReport report = allocated();
  report.hip_type = 1;
  EXPECT_EQ(interpret(report, kInside, 0).access, Access::None);
  report.pinned_address = 0x9010;
  EXPECT_EQ(interpret(report, kInside, 0).device_address, 0x9010U);
  EXPECT_EQ(interpret(report, kInside, kHost).device_address, kInside);
}

TEST(AmdLinks, PcieNeedsALargeBarOnTheGpuThatIsWrittenTo) {
  const DeviceInfo large = card("gfx906", true);
  DeviceInfo small = large;
  small.large_bar = false;
  EXPECT_EQ(choose_link(false, 2, large, small).kind, LinkKind::None);
  EXPECT_EQ(choose_link(false, 2, small, large).kind, LinkKind::Pcie);
  EXPECT_EQ(choose_link(false, 2, small, large).hops, 2);
  EXPECT_EQ(choose_link(true, 1, small, small).kind, LinkKind::Fabric);
}

TEST(AmdLinks, OrdinaryMemoryIsSharedOnlyWhereFencesReachTheL2) {
  const DeviceInfo newer = card("gfx942", true);
  const DeviceInfo older = card("gfx908", true);
  EXPECT_TRUE(choose_link(true, 1, newer, newer).coherent);
  EXPECT_FALSE(choose_link(false, 1, newer, newer).coherent);
  EXPECT_FALSE(choose_link(true, 1, older, newer).coherent);
  EXPECT_FALSE(choose_link(true, 1, newer, older).coherent);
}

TEST(AmdLinks, HdpIsFlushedOverPcieExceptOnThreeModels) {
  for (const char* arch :
       {"gfx803", "gfx900", "gfx906", "gfx908", "gfx1030", "gfx1100", "gfx1201"}) {
    EXPECT_TRUE(needs_hdp_flush(LinkKind::Pcie, arch)) << arch;
    EXPECT_FALSE(needs_hdp_flush(LinkKind::Fabric, arch)) << arch;
  }
  for (const char* arch : {"gfx90a", "gfx942", "gfx950"}) {
    EXPECT_FALSE(needs_hdp_flush(LinkKind::Pcie, arch)) << arch;
  }
}

TEST(AmdLinks, CoarseGrainedMemoryCannotHoldFlags) {
  EXPECT_FALSE(is_coherent(0));
  EXPECT_FALSE(is_coherent(4));
  EXPECT_TRUE(is_coherent(2));      // fine-grained
  EXPECT_TRUE(is_coherent(1 | 2));  // uncached
  EXPECT_TRUE(is_coherent(8));      // extended scope
}

TEST(AmdDevices, CardsWithoutASerialNumberAreToldApart) {
  const std::array<uint8_t, 16> none{'X', 'X'};
  EXPECT_NE(unique_id(none, "0000:03:00.0"), unique_id(none, "0000:04:00.0"));
  EXPECT_NE(unique_id(none, "0000:03:00.0"), unique_id({'1', '2'}, "0000:03:00.0"));
}

TEST(AmdDevices, MissingCodeNamesTheGpuTheTargetsAndTheOption) {
  const std::vector visible{card("gfx90a", true), card("gfx1100", false)};
  EXPECT_EQ(missing_code(visible, 1, "gfx900 gfx90a", 6, false),
            "this build has no code for GPU 1 (Card, gfx1100), only for gfx900 gfx90a; build with "
            "-DRINGFENCE_GPU_TARGETS=gfx1100");
}

TEST(AmdDevices, AnotherGpuWithoutCodeIsBlamedBeforeHip5CanAbort) {
  const std::vector visible{card("gfx90a", true), card("gfx1036", false)};
  const auto blames_it =
      AllOf(HasSubstr("GPU 1 (Card, gfx1036)"), HasSubstr("HIP_VISIBLE_DEVICES"));
  EXPECT_THAT(missing_code(visible, 0, "gfx90a", 5, false).value_or(""), blames_it);
  EXPECT_EQ(missing_code(visible, 0, "gfx90a", 6, false), std::nullopt);
  EXPECT_THAT(missing_code(visible, 0, "gfx90a", 6, true).value_or(""), blames_it);
  EXPECT_EQ(missing_code({visible.data(), 1}, 0, "gfx90a", 5, false), std::nullopt);
  EXPECT_THAT(missing_code({visible.data(), 1}, 0, "gfx90a", 5, true).value_or(""),
              HasSubstr("installed ROCm's compiler"));
}

TEST(AmdDevices, EachCauseOfNoDeviceHasItsRemedy) {
  EXPECT_THAT(why_no_device({false, false, ""}), HasSubstr("amdgpu driver"));
  EXPECT_THAT(why_no_device({true, false, ""}), HasSubstr("render"));
  EXPECT_THAT(why_no_device({true, true, "HIP_VISIBLE_DEVICES=9"}), HasSubstr("DEVICES=9"));
  EXPECT_THAT(why_no_device({true, true, ""}), HasSubstr("rocminfo"));
}

TEST(AmdDevices, AFailedExportSuggestsTheOtherIpcMode) {
  EXPECT_THAT(ipc_advice("1"),
              AllOf(HasSubstr("HSA_ENABLE_IPC_MODE_LEGACY=1"), HasSubstr("try 0")));
  EXPECT_THAT(ipc_advice("0"), HasSubstr("try 1"));
  EXPECT_THAT(ipc_advice(""), HasSubstr("try HSA_ENABLE_IPC_MODE_LEGACY=0"));
}

TEST(AmdDevices, BlocksAreLargerFromMi200On) {
  for (const char* arch : {"gfx90a", "gfx942", "gfx950"}) EXPECT_EQ(block_threads(arch), 512U);
  for (const char* arch : {"gfx908", "gfx1100"}) EXPECT_EQ(block_threads(arch), 256U);
}

TEST(Targets, AmdCodeNeedsTheSameProcessorAndFeatures) {
  EXPECT_TRUE(targets_cover("gfx900 gfx90a", "gfx90a:sramecc+:xnack-"));
  EXPECT_TRUE(targets_cover("gfx90a:xnack-", "gfx90a:sramecc+:xnack-"));
  EXPECT_FALSE(targets_cover("gfx90a:xnack+", "gfx90a:sramecc+:xnack-"));
  EXPECT_FALSE(targets_cover("gfx1030 gfx1100", "gfx1031"));
  EXPECT_FALSE(targets_cover("", "gfx900"));
  EXPECT_TRUE(targets_cover("gfx11-generic", "gfx1101"));
}

TEST(Targets, NvidiaCodeRunsOnLaterGpus) {
  EXPECT_TRUE(targets_cover("sm_80", "sm_90"));
  EXPECT_FALSE(targets_cover("sm_90 sm_100", "sm_86"));
  EXPECT_TRUE(targets_cover("80-real", "sm_86"));
  EXPECT_FALSE(targets_cover("80-real", "sm_90"));
  EXPECT_FALSE(targets_cover("sm_90a", "sm_100"));
}

}  // namespace
}  // namespace rf::gpu::amd
