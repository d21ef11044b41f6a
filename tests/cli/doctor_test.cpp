// The findings of `ringfence doctor`, on made-up machines.
#include "doctor.hpp"

#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/text.hpp"
#include "test_ranks.hpp"
#include "topology/fake_system.hpp"

namespace rf::cli {
namespace {

using testing::HasSubstr;

constexpr std::string_view kSlot = "/sys/devices/pci0/port";

/// A healthy machine with two AMD GPUs, for each test to break in one way.
class Doctor : public testing::Test {
 protected:
  Doctor() {
    runtime.name = "HIP";
    runtime.targets = "gfx90a gfx942";
    for (int i = 0; i < 2; ++i) add_gpu(i);
    system.write("/dev/kfd", "");
    system.write("/sys/module/amdgpu/version", "6.8.5\n");
    system.write("/proc/sys/kernel/numa_balancing", "0\n");
  }

  static std::string address(int gpu) { return text("0000:0{}:00.0", gpu + 1); }
  /// The upstream port of the switch on the card, and the GPU below it.
  static std::string card(int gpu) { return text("{}{}/up", kSlot, gpu); }
  static std::string device(int gpu) { return card(gpu) + "/down/gpu"; }

  void add_gpu(int gpu) {
    for (const std::string& port : {card(gpu), device(gpu)}) {
      system.write(port + "/vendor", "0x1002\n");
      system.write(port + "/current_link_width", "16\n");
      system.write(port + "/max_link_width", "16\n");
    }
    system.write(device(gpu) + "/class", "0x038000\n");
    system.write(device(gpu) + "/uevent", "DRIVER=amdgpu\nPCI_CLASS=38000\n");
    system.write(device(gpu) + "/iommu_group/type", "identity\n");
    system.write(text("{}/drm/renderD{}/dev", device(gpu), 128 + gpu), "");
    system.write(text("/dev/dri/renderD{}", 128 + gpu), "");
    system.link(pci_directory(address(gpu)), device(gpu));
    Runtime::Gpu& seen = runtime.gpus.emplace_back();
    seen.info.arch = "gfx90a";
    seen.info.pci_address = address(gpu);
    seen.info.has_code = true;
    seen.peers.assign(2, {gpu::LinkKind::Pcie, 2});
  }

  /// The findings that aren't "ok", each as "status check: summary -> remedy".
  std::vector<std::string> problems(rfBackend_t backend = rfBackendAuto) {
    std::vector<std::string> found;
    const Findings findings([&](const Finding& f) {
      EXPECT_EQ(f.remedy.empty(), f.status == Status::Ok) << f.summary;
      if (f.status == Status::Ok) return;
      found.push_back(text("{} {}: {} -> {}", name(f.status), f.check, f.summary, f.remedy));
    });
    const std::vector<Card> cards = find_cards(system.files());
    check_drivers(system.files(), cards, runtime, findings);
    check_runtime(runtime, cards, backend, findings);
    check_kernel(system.files(), cards, findings);
    check_transports(system.files(), ucx, transports, findings);
    check_carriers(system.files(), runtime, {}, transports, findings);
    return found;
  }

  /// Exactly these problems, as regular expressions that match from their start.
  void expect_problems(const std::vector<std::string>& patterns,
                       rfBackend_t backend = rfBackendAuto) {
    const std::vector<std::string> found = problems(backend);
    ASSERT_EQ(found.size(), patterns.size()) << testing::PrintToString(found);
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_THAT(found[i], testing::ContainsRegex("^" + patterns[i]));
    }
  }

  test::FakeSystem system;
  Runtime runtime;
  std::string ucx = "1.16.0";
  std::vector<UcxTransport> transports{{"tcp", "eth0"}, {"posix", "memory"}};
};

TEST_F(Doctor, FindsNothingWrongWithAHealthyMachine) {
  EXPECT_EQ(find_cards(system.files()).size(), 2);
  expect_problems({});
}

TEST_F(Doctor, NamesAGpuThatAnotherDriverHolds) {
  system.write(device(0) + "/uevent", "PCI_CLASS=38000\nDRIVER=vfio-pci\n");
  system.write(device(1) + "/uevent", "PCI_CLASS=38000\n");
  runtime.gpus.clear();
  expect_problems({"error driver: GPU 0000:01:00.0 has the driver vfio-pci, not amdgpu.*modprobe",
                   "error driver: GPU 0000:02:00.0 has no driver", "warning gpu: No GPU"});
}

TEST_F(Doctor, TellsAContainerWhichDeviceItLacks) {
  system.remove("/dev/kfd");
  runtime.gpus.clear();
  expect_problems({"error device_files: /dev/kfd is missing.*--device /dev/kfd", "warning gpu"});
}

TEST_F(Doctor, AContainerMayHaveOnlySomeOfTheGpus) {
  system.remove("/dev/dri/renderD129");
  runtime.gpus.pop_back();
  expect_problems({"note device_files: /dev/dri/renderD129 is missing.*0000:02:00.0"});
}

TEST_F(Doctor, NamesTheGroupThatMayOpenADeviceFile) {
  constexpr gid_t kGroup = 54321;
  constexpr uid_t kNobody = 65534;
  const std::string kfd = system.write("/dev/kfd", "", 0060);
  system.write("/dev/dri/renderD128", "", 0);
  runtime.gpus.clear();
  // Root may open anything.
  const bool root = ::geteuid() == 0;
  if (root && (::chown(kfd.c_str(), 0, kGroup) != 0 || ::seteuid(kNobody) != 0)) {
    GTEST_SKIP() << "cannot become another user";
  }
  expect_problems(
      {text("error device_files: This user may not open /dev/kfd.*usermod.*--group-add {}",
            root ? kGroup : ::getegid()),
       "error device_files: This user may not open /dev/dri/renderD128.*udev", "warning gpu"});
  ASSERT_TRUE(!root || ::seteuid(0) == 0);
  ::prctl(PR_SET_DUMPABLE, 1);  // a change of user clears this, and the leak checker needs it
}

TEST_F(Doctor, SaysWhichBuildTheMachinesGpusNeed) {
  runtime.name = "none";
  runtime.gpus.clear();
  expect_problems({"warning gpu: .*-DRINGFENCE_GPU=hip"});
  expect_problems({"error gpu"}, rfBackendGpu);
  expect_problems({"note gpu"}, rfBackendHost);
}

TEST_F(Doctor, AMachineWithoutGpusIsNoFault) {
  system.remove("/sys/bus");
  runtime.gpus.clear();
  runtime.why_no_device = "no driver";
  expect_problems({"note gpu: No GPU can be used: no driver"});
}

TEST_F(Doctor, NamesAGpuThatTheBuildHasNoCodeFor) {
  runtime.gpus[1].info.arch = "gfx1100";
  runtime.gpus[1].info.has_code = false;
  expect_problems({"error gpu: GPU 1.*for gfx90a gfx942.*gfx1100 in -DRINGFENCE_GPU_TARGETS"});
}

TEST_F(Doctor, ExplainsWhyPeersCannotReachAGpu) {
  runtime.gpus[0].coherent_memory = false;
  runtime.gpus[1].info.large_bar = false;
  runtime.gpus[0].peers[1] = {};
  expect_problems({"warning coherent_memory: GPU 0.*HSA_FORCE_FINE_GRAIN_PCIE=1",
                   "warning large_bar: GPU 1.*Above 4G",
                   "warning peer_access: GPU 0 cannot reach GPU 1,"});
}

TEST_F(Doctor, WarnsOfATranslatingIommu) {
  system.write(device(1) + "/iommu_group/type", "DMA-FQ\n");
  expect_problems({"warning iommu: .* 1 of 2 GPUs.*iommu=pt"});
}

TEST_F(Doctor, ReadsTheIommuModeOfAnOldKernelFromItsCommandLine) {
  system.remove(device(0) + "/iommu_group/type");
  system.write("/proc/cmdline", "quiet amd_iommu=pt\n");
  expect_problems({"warning iommu"});
  system.write("/proc/cmdline", "quiet iommu=pt\n");
  expect_problems({});
}

TEST_F(Doctor, SeesANarrowSlotBehindTheSwitchOnTheCard) {
  system.write(card(1) + "/current_link_width", "4\n");
  expect_problems({"warning pcie_width: GPU 0000:02:00.0 uses 4 of its 16"});
}

TEST_F(Doctor, WarnsOfNumaBalancing) {
  system.write("/proc/sys/kernel/numa_balancing", "1\n");
  expect_problems({"warning numa_balancing.*kernel.numa_balancing=0"});
}

TEST_F(Doctor, WarnsOfRdmaThatCannotBeUsed) {
  system.write("/sys/class/infiniband/mlx5_0/node_type", "");
  system.write("/proc/self/limits", "Max locked memory         65536     65536     bytes\n");
  expect_problems({"warning locked_memory: .* 64 KiB", "warning ucx: .*only tcp on eth0 ->"});
  system.write("/proc/self/limits", "Max locked memory         unlimited unlimited bytes\n");
  system.write("/sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
  expect_problems({"warning network: .*over TCP, though mlx5_0:1 is active"});
  transports.push_back({"rc_mlx5", "mlx5_0:1"});
  expect_problems({});
}

TEST_F(Doctor, SaysWhatCarriesDataBetweenNodes) {
  std::vector<std::string> said;
  const Findings findings([&](const Finding& finding) { said.push_back(finding.summary); });
  check_carriers(system.files(), runtime, {}, transports, findings);
  system.write("/sys/class/infiniband/rxe0/ports/1/state", "4: ACTIVE\n");
  system.write("/sys/class/infiniband/rxe1/ports/1/state", "4: ACTIVE\n");
  transports.push_back({"rc_verbs", "rxe1:1"});
  check_carriers(system.files(), runtime, {}, transports, findings);
  EXPECT_THAT(
      said, testing::ElementsAre("Data between nodes goes over TCP",
                                 "GPU 0 reaches other nodes by RDMA on rxe1:1",
                                 "GPU 1 reaches other nodes by RDMA on rxe1:1",
                                 "A CPU rank on this core reaches other nodes by RDMA on rxe1:1"));
}

TEST_F(Doctor, SaysWhenThereIsNoWayToOtherMachines) {
  transports.clear();
  expect_problems({"warning ucx: UCX 1.16.0 has no network transport"});
  ucx.clear();
  expect_problems({"note ucx: .*libucx-dev"});
}

TEST(Transfers, AreRightAlongTheRingsAndTreesOfATopologyFile) {
  for (const auto& [file, count] : {std::pair{"mesh", 5}, {"ring", 6}, {"pcie", 8}}) {
    ::setenv("RINGFENCE_TOPOLOGY", test::topology_fixture(file).c_str(), 1);
    for (const char* algorithm : {"ring", "tree"}) {
      ::setenv("RINGFENCE_ALGO", algorithm, 1);
      // These compare every element, and throw if one is wrong.
      EXPECT_NO_THROW({
        TestRanks ranks(std::vector(count, kHost), 300004);
        ranks.send_gbps(count - 1, 1);
        ranks.all_reduce_gbps();
      }) << file
         << ", " << algorithm;
    }
  }
  ::unsetenv("RINGFENCE_TOPOLOGY");
  ::unsetenv("RINGFENCE_ALGO");
}

TEST(Speed, IsSlowBelowAThirdOfWhatIsExpected) {
  EXPECT_EQ(judge_speed("link", "0 to 1", {17, 50}, Status::Warning, "mend").status, Status::Ok);
  const Finding slow = judge_speed("link", "0 to 1", {16, 50}, Status::Warning, "mend");
  EXPECT_EQ(slow.status, Status::Warning);
  EXPECT_EQ(slow.remedy, "mend");
  EXPECT_THAT(slow.summary, HasSubstr("slow at 16.0 GB/s, against 50.0"));
}

}  // namespace
}  // namespace rf::cli
