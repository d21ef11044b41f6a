// The choice of RDMA ports, on invented /sys trees and on exports of real machines.
#include "topology/rdma_ports.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"
#include "base/thrown.hpp"
#include "topology/fake_system.hpp"

namespace rf::test {
namespace {

std::string port_names(const std::vector<RdmaPort>& ports) {
  std::string names;
  for (const RdmaPort& port : ports) names += (names.empty() ? "" : " ") + port.name();
  return names;
}

class RdmaPorts : public testing::Test {
 protected:
  /// `device` is a path below the host bridge; empty for a software adapter.
  void adapter(const std::string& name, const std::string& device,
               const std::string& layer = "InfiniBand") {
    port(name, 1, "4: ACTIVE", layer);
    if (device.empty()) return;
    const std::string directory = "/sys/devices/pci0000:00/0000:00:01.0/" + device;
    system_.write(directory + "/uevent", "");
    system_.link(text("/sys/class/infiniband/{}/device", name), directory);
  }
  void port(const std::string& name, int number, const std::string& state,
            const std::string& layer = "InfiniBand") {
    const std::string directory = text("/sys/class/infiniband/{}/ports/{}", name, number);
    system_.write(directory + "/state", state + "\n");
    system_.write(directory + "/link_layer", layer + "\n");
  }
  [[nodiscard]] std::vector<RdmaPort> active() const { return active_rdma_ports(system_.files()); }
  [[nodiscard]] std::string nearest(const Seat& seat, const std::string& file,
                                    int place = 0) const {
    std::vector<RdmaPort> ports = active();
    std::ranges::reverse(ports);
    return port_names(nearest_rdma_ports(ports, seat, place, file, system_.files()));
  }
  static Seat on_gpu(const char* address) { return {.pci_address = address}; }
  static Seat on_cpu(int cpu) { return {.pci_address = "", .cpu = cpu}; }

  FakeSystem system_;
};

TEST_F(RdmaPorts, AMachineWithoutAdaptersHasNone) { EXPECT_EQ(nearest({}, "absent.xml"), ""); }

TEST_F(RdmaPorts, OnlyActivePortsAreListedEachWithItsPciFunction) {
  adapter("mlx5_0", "0000:05:00.0");
  port("mlx5_0", 2, "1: DOWN");
  port("mlx5_0", 3, "2: INIT");
  adapter("mlx5_1", "0000:85:00.1/mlx5_core.sf.2");
  adapter("rxe0", "");
  const std::vector<RdmaPort> ports = active();
  ASSERT_EQ(port_names(ports), "mlx5_0:1 mlx5_1:1 rxe0:1");
  EXPECT_EQ(ports[0].pci_address, "0000:05:00.0");
  EXPECT_EQ(ports[1].pci_address, "0000:85:00.1");
  EXPECT_EQ(ports[2].pci_address, "");

  port("mlx5_0", 1, "1: DOWN");
  system_.remove("/sys/class/infiniband/rxe0");
  EXPECT_FALSE(is_active(system_.files(), ports[0]));
  EXPECT_TRUE(is_active(system_.files(), ports[1]));
  EXPECT_FALSE(is_active(system_.files(), ports[2]));
}

TEST_F(RdmaPorts, AListIsReadAsNcclReadsIt) {
  for (const char* name : {"mlx5_1", "mlx5_10", "rxe0"}) adapter(name, "");
  port("mlx5_1", 2, "4: ACTIVE");
  const char* all = "mlx5_1:1 mlx5_1:2 mlx5_10:1 rxe0:1";
  const std::vector<std::pair<const char*, const char*>> cases{
      {"", all},
      {" ,\r\n", all},
      {"mlx5_1", "mlx5_1:1 mlx5_1:2 mlx5_10:1"},
      {"=mlx5_1", "mlx5_1:1 mlx5_1:2"},
      {"=mlx5", ""},
      {"mlx5:1", "mlx5_1:1 mlx5_10:1"},
      {"=mlx5_1:2,rxe0:1", "mlx5_1:2 rxe0:1"},
      {" =mlx5_1:2, =rxe0,\r", "mlx5_1:2 rxe0:1"},
      {"=mlx5_1::0:1,rxe0:1:3", "mlx5_1:1 mlx5_1:2 rxe0:1"},
      {"^mlx5_1", "rxe0:1"},
      {"^=mlx5_1,rxe0", "mlx5_10:1"},
      {"^mlx5_1:1,^rxe", "mlx5_1:2"}};
  for (const auto& [list, allowed] : cases) {
    EXPECT_EQ(port_names(allowed_rdma_ports(active(), list)), allowed) << list;
  }
}

TEST_F(RdmaPorts, ARankTakesThoseOnItsSwitchElseOnItsSocket) {
  // A second adapter on socket 0, in the place of GPU 5.
  const std::string file =
      system_.write("/node.xml", replaced(contents_of(topology_fixture("pcie")),
                                          R"(44:00.0" pci_type="0380 [1002)",
                                          R"(44:00.0" pci_type="0207 [15b3)"));
  adapter("mlx5_0", "0000:05:00.0");
  adapter("mlx5_1", "0000:85:00.0");
  port("mlx5_1", 2, "4: ACTIVE");
  adapter("mlx5_2", "0000:44:00.0");
  EXPECT_EQ(nearest(on_gpu("0000:03:00.0"), file), "mlx5_0:1");
  EXPECT_EQ(nearest(on_gpu("0000:43:00.0"), file), "mlx5_2:1");
  EXPECT_EQ(nearest(on_gpu("0000:23:00.0"), file), "mlx5_1:1 mlx5_1:2");
  EXPECT_EQ(nearest(on_cpu(0), file), "mlx5_0:1 mlx5_2:1");
  EXPECT_EQ(nearest(on_cpu(1), file), "mlx5_1:1 mlx5_1:2");
  EXPECT_EQ(nearest(on_cpu(-1), file), "mlx5_0:1 mlx5_1:1 mlx5_1:2 mlx5_2:1");
  EXPECT_EQ(nearest(on_gpu("0000:ff:00.0"), file, 4), "mlx5_2:1");  // the file's fifth GPU
}

TEST_F(RdmaPorts, AFarInfiniBandPortBeatsANearEthernetOne) {
  adapter("mlx5_0", "0000:05:00.0", "Ethernet");
  adapter("mlx5_1", "0000:85:00.0");
  EXPECT_EQ(nearest(on_gpu("0000:03:00.0"), topology_fixture("pcie")), "mlx5_1:1");
}

TEST_F(RdmaPorts, TheMachineIsReadOnlyWhenThereIsAChoice) {
  adapter("rxe0", "", "Ethernet");
  adapter("rxe1", "", "Ethernet");
  EXPECT_EQ(nearest({}, "absent.xml"), "rxe0:1 rxe1:1");
  adapter("mlx5_0", "0000:05:00.0", "Ethernet");
  EXPECT_EQ(nearest({}, "absent.xml"), "mlx5_0:1");
  adapter("mlx5_1", "0000:85:00.0", "Ethernet");
  EXPECT_TRUE(throws(rfInvalidArgument, "absent.xml", [&] { (void)nearest({}, "absent.xml"); }));
}

TEST_F(RdmaPorts, PortsThatThisMachineLacksTie) {
  adapter("a", "fff0:05:00.0");
  adapter("b", "fff0:06:00.0");
  EXPECT_EQ(nearest(on_cpu(0), ""), "a:1 b:1");
  EXPECT_EQ(nearest(on_gpu("fff0:07:00.0"), ""), "a:1 b:1");
}

TEST_F(RdmaPorts, RanksSpreadOverMoreThanOneCanUse) {
  for (const char* name : {"a", "b", "c", "d"}) adapter(name, "");
  EXPECT_EQ(nearest({}, "", 1), "a:1 b:1 c:1 d:1");
  for (const char* name : {"e", "f"}) adapter(name, "");
  EXPECT_EQ(nearest({}, "", 0), "a:1 b:1 c:1 d:1");
  EXPECT_EQ(nearest({}, "", 1), "e:1 f:1 a:1 b:1");
  EXPECT_EQ(nearest({}, "", 2), "c:1 d:1 e:1 f:1");
}

class RealRdmaPorts : public RdmaPorts {
 protected:
  void use(const std::string& name) {
    const char* directory = std::getenv("RINGFENCE_TEST_TOPOLOGIES");
    if (directory != nullptr) file_ = directory + ("/" + name);
  }
  [[nodiscard]] bool found() const { return SystemFiles().exists(file_); }

  std::string file_;
};

TEST_F(RealRdmaPorts, OnLassenARankTakesBothOfItsSocket) {
  use("lassen-v100.xml");
  if (!found()) GTEST_SKIP() << "RINGFENCE_TEST_TOPOLOGIES has no lassen-v100.xml";
  adapter("mlx5_0", "0003:01:00.0");
  adapter("mlx5_1", "0003:01:00.1");
  adapter("mlx5_2", "0033:01:00.0");
  adapter("mlx5_3", "0033:01:00.1");
  EXPECT_EQ(nearest(on_gpu("0004:05:00.0"), file_), "mlx5_0:1 mlx5_1:1");
  EXPECT_EQ(nearest(on_gpu("0035:03:00.0"), file_), "mlx5_2:1 mlx5_3:1");
  EXPECT_EQ(nearest(on_cpu(100), file_), "mlx5_2:1 mlx5_3:1");
}

TEST_F(RealRdmaPorts, OnTiogaARankTakesTheOneOfItsNumaNode) {
  use("tioga-mi250x.xml");
  if (!found()) GTEST_SKIP() << "RINGFENCE_TEST_TOPOLOGIES has no tioga-mi250x.xml";
  for (const char* bus : {"c5", "cd", "d5", "dd"}) adapter(bus, text("0000:{}:00.0", bus));
  EXPECT_EQ(nearest(on_gpu("0000:d1:00.0"), file_), "d5:1");
  EXPECT_EQ(nearest(on_gpu("0000:ce:00.0"), file_), "cd:1");
  EXPECT_EQ(nearest(on_gpu("0000:c1:00.0"), file_), "c5:1");
}

}  // namespace
}  // namespace rf::test
