// What is learnt from the running system: the kernel's files, the GPU runtime and CPU binding.
#include "base/text.hpp"
#include "topology/affinity.hpp"
#include "topology/fake_system.hpp"
#include "topology/node_plan.hpp"
#include "topology/plan_checks.hpp"
#include "topology/runtime_links.hpp"

namespace rf::test {
namespace {

/// In a domain that no real machine has, so that its own GPUs don't take part.
std::string absent_gpu(int gpu) { return text("fffe:{:02x}:00.0", gpu + 1); }

std::vector<Seat> absent_seats(int count) {
  std::vector<Seat> seats;
  for (int gpu = 0; gpu < count; ++gpu) seats.push_back({absent_gpu(gpu)});
  return seats;
}

/// Node 0 is the CPU. `weight` is the driver's for each pair, 15 for each hop.
void write_kfd(FakeSystem& system, int gpus, const std::function<int(int, int)>& weight) {
  const std::string nodes = "/sys/class/kfd/kfd/topology/nodes";
  system.write(nodes + "/0/properties", "cpu_cores_count 64\nsimd_count 0\nlocation_id 0\n");
  for (int a = 0; a < gpus; ++a) {
    system.write(text("{}/{}/properties", nodes, a + 1),
                 text("simd_count 440\nlocation_id {}\ndomain 65534\n", (a + 1) << 8));
    for (int b = 0; b < gpus; ++b) {
      const int w = a == b ? 15 : weight(a, b);  // in place of itself, a link to the CPU
      system.write(text("{}/{}/io_links/{}/properties", nodes, a + 1, b),
                   text("type 11\nnode_from {}\nnode_to {}\nweight {}\nmin_bandwidth 1\n"
                        "max_bandwidth {}\n",
                        a + 1, a == b ? 0 : b + 1, w, w == 15 ? 64000 : 0));
    }
  }
}

std::vector<RuntimeGpu> runtime_of(int count, const std::string& arch, gpu::PeerLink link) {
  std::vector<RuntimeGpu> gpus;
  for (int i = 0; i < count; ++i)
    gpus.push_back({absent_gpu(i), "GPU", arch, std::vector(count, link)});
  return gpus;
}

TEST(Live, TheAmdDriverGivesLinksAndWidthsOfGpusThatTheRuntimeHides) {
  FakeSystem system;
  write_kfd(system, 4, [](int a, int b) { return a / 2 == b / 2 ? 30 : 15; });
  const NodeLinks links = plan_node(absent_seats(4), system.files());
  expect_valid(links, 4);
  EXPECT_EQ(links.rings.size(), 2);
  EXPECT_EQ(links.link_gbps, 64);
  expect_counts(links, [](int a, int b) { return a / 2 == b / 2; }, 0, 0);
}

/// MI300X GPUs in `parts` partitions each. The driver lists a link for every pair of partitions.
std::vector<Seat> write_partitions(FakeSystem& system, int gpus, int parts) {
  std::vector<Seat> seats;
  for (int a = 0; a < gpus * parts; ++a) {
    const std::string node = text("/sys/class/kfd/kfd/topology/nodes/{}", a);
    system.write(node + "/properties",
                 text("simd_count 152\ngfx_target_version 90402\nlocation_id {}\ndomain 65534\n",
                      ((a % gpus + 1) << 8) + (a / gpus)));
    for (int b = 0; b < gpus * parts; ++b) {
      if (a == b) continue;
      system.write(text("{}/io_links/{}/properties", node, b),
                   text("type 11\nnode_to {}\nweight {}\nmax_bandwidth 64000\n", b,
                        a % gpus == b % gpus ? 13 : 15));
    }
    seats.push_back({text("fffe:{:02x}:00.{}", (a % gpus) + 1, a / gpus)});
  }
  return seats;
}

TEST(Live, RingsEnterAPartitionedGpuOnceAndShareItsLinks) {
  for (const int parts : {3, 8}) {
    FakeSystem system;
    const NodeLinks links = plan_node(write_partitions(system, 3, parts), system.files());
    expect_valid(links, 3 * parts);
    EXPECT_FALSE(links.fully_linked);
    EXPECT_EQ(links.link_gbps * static_cast<double>(links.rings.size()), 2 * 64);
    expect_counts(links, [](int a, int b) { return a % 3 != b % 3; }, 3, 2);
  }
}

TEST(Live, PartitionsTakeTheirGpusPlaceOnTheBus) {
  FakeSystem system;
  write_partitions(system, 1, 8);
  Machine machine;
  machine.gpu(absent_gpu(0)).numa_node = 3;
  add_kfd_links(machine, system.files());
  const NodePlan plan = plan_machine(machine);
  EXPECT_EQ(plan.graph.vertex(7).numa_node, 3);
  EXPECT_EQ(plan.graph.link(0, 7).path, Path::Partition);
  EXPECT_TRUE(plan.links.fully_linked);
}

TEST(Live, GpusThatNothingKnowsStillGetAPlan) {
  for (const int count : {1, 2, 5}) {
    const NodeLinks links = plan_node(absent_seats(count), "");
    expect_valid(links, count);
    EXPECT_EQ(links.fully_linked, count <= 2);
  }
}

TEST(Live, CpuRanksAmongGpuRanksFollowEachOther) {
  const std::vector<Seat> seats{{absent_gpu(0)}, {}, {absent_gpu(1)}, {}, {absent_gpu(0)}};
  const NodeLinks links = plan_node(seats, "");
  expect_valid(links, 5);
  expect_counts(links, [](int a, int b) { return a % 2 != b % 2; }, 2, 1);
}

TEST(Live, CpuRanksDealtOutToSocketsInTurnAreGrouped) {
  FakeSystem system;
  std::vector<Seat> seats;
  for (int cpu = 0; cpu < 6; ++cpu) {
    system.write(text("/sys/devices/system/cpu/cpu{}/topology/physical_package_id", cpu),
                 text("{}\n", cpu % 2));
    seats.push_back({"", cpu});
  }
  const NodeLinks links = plan_node(seats, system.files());
  EXPECT_THAT(links.rings, testing::ElementsAre(std::vector{0, 2, 4, 1, 3, 5}));
  EXPECT_TRUE(links.fully_linked);
}

TEST(Live, NvlinkBetweenEightGpusIsASwitchAndBetweenFourAMesh) {
  for (const int count : {4, 8}) {
    Machine machine;
    add_runtime_links(machine, runtime_of(count, "sm_90", {gpu::LinkKind::Fabric, 1}));
    const NodePlan plan = plan_machine(machine);
    EXPECT_EQ(plan.graph.link(0, 1).path, count == 8 ? Path::FabricSwitch : Path::Fabric);
    EXPECT_DOUBLE_EQ(plan.links.rank_gbps, 450);
  }
}

TEST(Live, TheRuntimeKeepsTheDriversWidthsButCanRefuseAPair) {
  FakeSystem system;
  write_kfd(system, 5, [](int, int) { return 15; });
  Machine machine;
  add_kfd_links(machine, system.files());
  std::vector<RuntimeGpu> gpus = runtime_of(5, "gfx942", {gpu::LinkKind::Fabric, 1});
  gpus[3].peers[1] = {};
  add_runtime_links(machine, gpus);
  const NodePlan plan = plan_machine(machine);
  EXPECT_EQ(plan.graph.link(0, 1).gbps, 64);
  EXPECT_TRUE(plan.graph.link(1, 3).through_host);
  EXPECT_FALSE(plan.links.fully_linked);
}

TEST(Affinity, StaysWithinTheLaunchersBinding) {
  FakeSystem system;
  system.write(pci_directory(absent_gpu(0)) + "/local_cpulist", "4-7,12,64-71\n");
  EXPECT_EQ(cpus_near(system.files(), absent_gpu(0), {3, 4, 7, 8, 12, 13, 70}),
            (std::vector{4, 7, 12, 70}));
  EXPECT_TRUE(cpus_near(system.files(), absent_gpu(0), {0, 1}).empty());
}

TEST(Affinity, OnlyPcieBetweenTwoKnownSocketsCrossesThem) {
  FakeSystem system;
  // Two NUMA nodes on each socket. The last GPU's place isn't known.
  for (int gpu = 0; gpu < 5; ++gpu) {
    const std::string folder = pci_directory(absent_gpu(gpu));
    system.write(folder + "/numa_node", text("{}\n", gpu < 4 ? gpu : -1));
    system.write(folder + "/local_cpulist", text("{}-{},99\n", gpu % 4 * 8, (gpu % 4 * 8) + 7));
    system.write(text("/sys/devices/system/cpu/cpu{}/topology/physical_package_id", gpu * 8),
                 text("{}\n", gpu / 2));
  }
  const auto crosses = [&](gpu::LinkKind kind, int from, int to) {
    return crosses_sockets(system.files(), {kind, 1}, absent_gpu(from), absent_gpu(to));
  };
  EXPECT_TRUE(crosses(gpu::LinkKind::Pcie, 1, 2));
  EXPECT_FALSE(crosses(gpu::LinkKind::Fabric, 1, 2));
  EXPECT_FALSE(crosses(gpu::LinkKind::Pcie, 0, 1));
  EXPECT_FALSE(crosses(gpu::LinkKind::Pcie, 3, 4));
}

TEST(Affinity, AnUnknownGpuLeavesTheThreadAsItWas) {
  const std::vector<int> before = allowed_cpus();
  ASSERT_FALSE(before.empty());
  bind_thread_near(absent_gpu(0));
  EXPECT_EQ(allowed_cpus(), before);
}

}  // namespace
}  // namespace rf::test
