// Plans from hwloc XML files: the project's own, broken ones, and exports of real machines.
#include <cstdlib>
#include <map>

#include "base/error.hpp"
#include "topology/fake_system.hpp"
#include "topology/node_plan.hpp"
#include "topology/plan_checks.hpp"
#include "topology/xml_file.hpp"

namespace rf::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

NodeLinks plan_cpu_ranks(int ranks, const std::string& file) {
  return plan_node(std::vector<Seat>(ranks), file);
}

TEST(File, AMeshGetsARingForEachLink) {
  const NodeLinks links = plan_cpu_ranks(5, topology_fixture("mesh"));
  expect_valid(links, 5);
  EXPECT_TRUE(links.fully_linked);
  EXPECT_EQ(links.rings.size(), 4);
  EXPECT_EQ(links.link_gbps, 50);
  EXPECT_EQ(links.rank_gbps, 200);
}

TEST(File, ARingOfLinksIsFollowedBothWaysRound) {
  const NodeLinks links = plan_cpu_ranks(6, topology_fixture("ring"));
  expect_valid(links, 6);
  EXPECT_FALSE(links.fully_linked);
  EXPECT_THAT(links.rings, testing::UnorderedElementsAre(std::vector{0, 3, 1, 4, 2, 5},
                                                         std::vector{0, 5, 2, 4, 1, 3}));
  const std::vector place{0, 2, 4, 1, 3, 5};
  const PairTest unlinked = [&](int a, int b) {
    return (place[a] + 1) % 6 != place[b] && (place[b] + 1) % 6 != place[a];
  };
  expect_counts(links, unlinked, 0, 0);
}

TEST(File, ARelayedLinkRunsOverTheLinksOfAGpuOutsideTheJob) {
  const NodePlan plan = plan_seats(read_machine_file(topology_fixture("ring")), std::vector{0, 1});
  std::vector<std::string> route;
  for (const int channel : plan.graph.link(0, 1).route) {
    route.push_back(plan.graph.channels()[channel].name);
  }
  EXPECT_THAT(route, ElementsAre("0000:01:00.0 to 0000:81:00.0", "0000:81:00.0 to 0000:02:00.0"));
}

TEST(File, OverPcieEachSocketAndSwitchIsEnteredOnce) {
  const NodeLinks links = plan_cpu_ranks(8, topology_fixture("pcie"));
  expect_valid(links, 8);
  EXPECT_FALSE(links.fully_linked);
  EXPECT_EQ(links.rings.size(), 1);
  expect_counts(links, [](int a, int b) { return (a & 2) != (b & 2); }, 2, 1);
  EXPECT_EQ(count_in_ring(links.rings[0], [](int a, int b) { return a / 2 != b / 2; }), 4);
}

TEST(File, OneGpuServesAnyNumberOfRanks) {
  for (const int ranks : {1, 3}) {
    const NodeLinks links = plan_cpu_ranks(ranks, topology_fixture("one-gpu"));
    expect_valid(links, ranks);
    EXPECT_TRUE(links.fully_linked);
  }
}

TEST(File, SeatsAreMatchedByPciAddress) {
  // On sockets 0, 1, 0 and 1, where the file's first four GPUs are on 0, 0, 1 and 1.
  const std::vector<Seat> seats{
      {"0000:03:00.0"}, {"0000:83:00.0"}, {"0000:44:00.0"}, {"0000:23:00.0"}};
  const NodeLinks links = plan_node(seats, topology_fixture("pcie"));
  expect_valid(links, 4);
  expect_counts(links, [](int a, int b) { return a % 2 != b % 2; }, 2, 1);
}

TEST(File, SeatsThatItLacksTakeItsGpusInOrder) {
  const std::vector<Seat> seats(6, {"0000:ee:00.0"});
  const std::string file = topology_fixture("ring");
  EXPECT_EQ(plan_node(seats, file).rings, plan_cpu_ranks(6, file).rings);
}

TEST(File, NvSwitchesOnTheBusMakeAFabricWithoutAMatrix) {
  std::string xml = contents_of(topology_fixture("pcie"));
  xml = replaced(replaced(xml, "0380 [1002:740f]", "0302 [10de:20b0]"), "0207 [15b3:101b]",
                 "0680 [10de:1af1]");
  FakeSystem scratch;
  const NodeLinks links = plan_cpu_ranks(8, scratch.write("/a100.xml", xml));
  EXPECT_TRUE(links.fully_linked);
  EXPECT_EQ(links.link_gbps, 300);
}

TEST(File, ReadsTheSameAfterAnEditorOrWindowsHasSavedIt) {
  const std::string xml = contents_of(topology_fixture("ring"));
  std::string utf16 = "\xff\xfe";
  for (const char c : xml) utf16 += {c, '\0'};
  FakeSystem scratch;
  for (const std::string& saved :
       {"\xef\xbb\xbf" + xml, replaced(xml, "\n", "\r\n"), "\n\n" + xml, utf16,
        replaced(xml, "<distances2 ", "<!-- x --><distances2 "), replaced(xml, " </", "</"),
        replaced(replaced(xml, "UTF-8", "ISO-8859-1"), "Example", "Ex\xe4mple")}) {
    EXPECT_EQ(plan_cpu_ranks(6, scratch.write("/saved.xml", saved)).rings,
              plan_cpu_ranks(6, topology_fixture("ring")).rings);
  }
}

TEST(File, ABandwidthMayBeEditedToMoreDigits) {
  FakeSystem scratch;
  const std::string xml = replaced(contents_of(topology_fixture("mesh")), "50000 ", "100000 ");
  EXPECT_EQ(plan_cpu_ranks(5, scratch.write("/edited.xml", xml)).link_gbps, 100);
}

TEST(File, AnAbsurdLinkSpeedCountsAsUnknown) {
  FakeSystem scratch;
  for (const char* speed : {"\"nan\"", "\"-1\"", "\"1e38\"", "\"0\""}) {
    const std::string xml = replaced(contents_of(topology_fixture("pcie")), "\"31.5\"", speed);
    const NodeLinks links = plan_cpu_ranks(8, scratch.write("/speed.xml", xml));
    EXPECT_EQ(links.link_gbps, 15.75) << speed;
  }
}

void expect_refused(const std::string& path, const std::string& cause) {
  try {
    read_machine_file(path);
    ADD_FAILURE() << "accepted a file that " << cause;
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), rfInvalidArgument);
    EXPECT_THAT(error.what(), AllOf(HasSubstr(path), HasSubstr(cause)));
  }
}

TEST(File, ABadOneIsRefusedWithItsCause) {
  const std::string xml = contents_of(topology_fixture("mesh"));
  std::string nested;
  for (int i = 0; i < 100; ++i) nested = "<object type=\"Misc\">" + nested + "</object>";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {" \n", "is empty"},
      {"Machine (31GB total)\n", "is not hwloc XML"},
      {"<system version=\"1\"></system>", "is in NCCL's format"},
      {"\x1f\x8b\x08", "is compressed"},
      {xml.substr(0, xml.size() / 2), "is cut short"},
      {xml + xml, "holds more than one"},
      {replaced(xml, "</object>", "</thing>"), "is malformed"},
      {replaced(xml, "complete_cpuset", "x"), "object number 1 has no complete_cpuset"},
      {replaced(xml, "complete_nodeset", "x"), "object number 1 has no complete_nodeset"},
      {replaced(xml, "<info", nested + "<info"), "nest more than 100 deep"},
      {replaced(xml, "1002:740f", "1a03:2000"), "has no GPU"},
      {std::string(kMaxTopologyFileBytes + 1, ' '), "is larger than the limit of 32 MiB"},
  };
  FakeSystem scratch;
  for (const auto& [content, cause] : cases)
    expect_refused(scratch.write("/bad.xml", content), cause);
  expect_refused(scratch.files().locate("/absent.xml"), "No such file");
  expect_refused(scratch.files().locate("/"), "Is a directory");
}

TEST(File, AFormatTooNewForHwlocComesWithTheCommandThatConvertsIt) {
  EXPECT_THAT(why_refused("<topology version=\"3.0\">"), HasSubstr("--export-xml-flags v2"));
}

/// What `lstopo` shows of a machine's file.
struct RealMachine {
  int gpus;
  int gpus_on_socket;
  int gpus_on_fabric;  ///< in each fully linked group
  size_t rings;
};

TEST(RealFiles, GetValidPlansWithNoNeedlessCrossing) {
  const char* directory = std::getenv("RINGFENCE_TEST_TOPOLOGIES");
  if (directory == nullptr)
    GTEST_SKIP() << "set RINGFENCE_TEST_TOPOLOGIES to a folder of hwloc XML";
  const std::map<std::string, RealMachine> known{
      {"corona-8gpu.xml", {8, 4, 1, 1}},   {"dgx2.xml", {16, 8, 16, 1}},
      {"g4dn-metal-t4.xml", {8, 4, 1, 1}}, {"lassen-v100.xml", {4, 2, 1, 1}},
      {"power8-p100.xml", {4, 2, 2, 1}},   {"tioga-mi250x.xml", {8, 8, 8, 7}},
  };
  int files = 0;
  for (const std::string& name : SystemFiles().list(directory)) {
    if (!name.ends_with(".xml")) continue;
    SCOPED_TRACE(name);
    ++files;
    const Machine machine = read_machine_file(directory + ("/" + name));
    const int gpus = static_cast<int>(machine.gpus().size());
    for (int ranks = 1; ranks <= 2 * gpus && ranks <= 64; ++ranks) {
      expect_valid(plan_machine(machine, ranks).links, ranks);
    }
    if (!known.contains(name)) continue;
    const RealMachine real = known.at(name);
    ASSERT_EQ(gpus, real.gpus);
    const NodePlan plan = plan_machine(machine);
    const auto apart = [](int group) {
      return [=](int a, int b) { return a / group != b / group; };
    };
    for (int a = 0; a < gpus; ++a) {
      for (int b = 0; b < a; ++b) {
        const Path path = plan.graph.link(a, b).path;
        EXPECT_EQ(path >= Path::PcieSwitch, apart(real.gpus_on_fabric)(a, b));
        EXPECT_EQ(path == Path::Socket,
                  apart(std::max(real.gpus_on_socket, real.gpus_on_fabric))(a, b));
      }
    }
    EXPECT_EQ(plan.links.fully_linked, real.gpus_on_fabric == gpus);
    EXPECT_EQ(plan.links.rings.size(), real.rings);
    const int sockets = gpus / real.gpus_on_socket;
    expect_counts(plan.links, apart(real.gpus_on_socket), sockets > 1 ? sockets : 0, sockets - 1);
  }
  EXPECT_GT(files, 0) << directory << " has no .xml file";
}

}  // namespace
}  // namespace rf::test
